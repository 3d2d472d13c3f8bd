package config

// refuseUnreadable tells a sink that its source's converters or transforms leave it nothing that it can apply.
func refuseUnreadable(s *settings, source *Source) {
	for _, side := range []struct {
		name string
		Converter
	}{{"key", source.Key}, {"value", source.Value}} {
		if side.Format != JSON && side.Format != Avro {
			s.fail("name", "a sink cannot read the %[1]ss of StringConverter or ByteArrayConverter; give the source another %[1]s.converter", side.name)
		}
	}
	for i := range source.Transforms {
		if t := &source.Transforms[i]; t.When == nil && t.flattens() {
			s.fail("name", "a sink cannot read this source's topics: its %s flattens them, which leaves no version to guard on or no key to find a row by. "+
				"Remove it, or keep it off the sink's tables with a predicate", t)
			return
		}
	}
	if source.Reroutes() && !s.isSet("topics") && !s.isSet("topics.regex") {
		s.fail("topics", "is required, or topics.regex, since the source's transforms choose its topics")
	}
}

// routedTo returns the one topic to which the transforms send a topic's records, or else that topic.
func (s *Source) routedTo(topic string) string {
	if destinations, err := s.Destinations(topic); err == nil {
		if only, ok := destinations.Only(); ok {
			return only
		}
	}
	return topic
}
