package config

var sinkProperties = []section{{title: "Sink"}}

func readSink(s *settings, _ *Source) *Sink {
	s.require("name")
	return &Sink{Name: s.text("name"), Group: s.text("name"), Kafka: s.kafka(consumerRole), Database: s.databaseURL()}
}
