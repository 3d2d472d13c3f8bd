package config

import (
	"net/url"
	"strings"

	"github.com/walpost/walpost/envelope"
)

// readAvro reads the options of an Avro converter for the side "key" or "value". It reports false for any other class.
func readAvro(s *settings, class, side string) (Converter, bool) {
	// A pipeline's sinks read with its source's converters, so they need these secrets and certificates too.
	defer func(offline bool) { s.offline = offline }(s.offline)
	s.offline = false

	var read func(*settings) *Registry
	switch {
	case isClass(class, avroConverter):
		read = func(s *settings) *Registry { return readConfluent(s, side) }
	case class == apicurioAvro:
		read = readApicurio
	default:
		return Converter{}, false
	}
	registry, renewal := renewable(s, read)
	registry.Renewal = renewal
	registry.TLS = s.below("schema.registry.").tls()
	registry.Schemas = envelope.AvroOptions{OmitMetadata: !s.boolean("connect.meta.data"), Scrub: s.boolean("scrub.invalid.names")}
	return Converter{Format: Avro, Registry: registry, Apicurio: class == apicurioAvro, NullAsDefault: !s.boolean("ignore.default.for.nullables")}, true
}

func readConfluent(s *settings, side string) *Registry {
	r := &Registry{
		Token:        Secret(s.text("bearer.auth.token")),
		Subjects:     readSubjects(s, side+".subject.name.strategy"),
		AutoRegister: s.boolean("auto.register.schemas"),
		UseLatest:    s.boolean("use.latest.version"),
		Normalize:    s.boolean("normalize.schemas"),
	}
	if r.AutoRegister && r.UseLatest {
		s.note("use.latest.version", "has no effect unless auto.register.schemas is false")
	}
	if choice[string](s, "bearer.auth.credentials.source") == "STATIC_TOKEN" {
		s.require("bearer.auth.token")
	}
	s.require("schema.registry.url")
	r.readURLs(s, "schema.registry.url")
	r.readUserInfo(s)
	return r
}

func readSubjects(s *settings, name string) SubjectStrategy {
	class := s.text(name)
	for _, strategy := range []SubjectStrategy{TopicName, RecordName, TopicRecordName} {
		if isClass(class, "io.confluent.kafka.serializers.subject."+string(strategy)) {
			return strategy
		}
	}
	s.fail(name, "%q is not supported; use %s, %s or %s", class, TopicName, RecordName, TopicRecordName)
	return TopicName
}

// readURLs moves credentials out of the addresses, which errors repeat.
func (r *Registry) readURLs(s *settings, name string) {
	for _, address := range s.list(name) {
		parsed, err := url.Parse(address)
		// An @ beyond the host is the end of a password that has a /, ? or # in it.
		if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" ||
			strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			s.fail(name, "is not a list of addresses such as https://registry:8081, with any user and password percent-encoded")
			return
		}
		if parsed.User != nil && r.User == "" {
			password, _ := parsed.User.Password()
			r.User, r.Password = parsed.User.Username(), Secret(password)
		}
		parsed.User = nil
		r.URLs = append(r.URLs, strings.TrimRight(parsed.String(), "/"))
	}
}

func (r *Registry) readUserInfo(s *settings) {
	spelling := func(name string) string {
		if s.isSet("schema.registry." + name) {
			return "schema.registry." + name
		}
		return name
	}
	source, name := choice[string](s, spelling("basic.auth.credentials.source")), spelling("basic.auth.user.info")
	if source == "USER_INFO" {
		s.require(name)
	}
	if info := s.text(name); info != "" && (source == "USER_INFO" || r.User == "") {
		user, password, ok := strings.Cut(info, ":")
		if !ok || user == "" {
			s.fail(name, "is not of the form user:password")
		}
		r.User, r.Password = user, Secret(password)
	}
}

// readApicurio accepts Apicurio's converter where Confluent's would write the same bytes.
func readApicurio(s *settings) *Registry {
	const address = "apicurio.registry.url"
	r := &Registry{
		User:         s.text("apicurio.auth.username"),
		Password:     s.secret("apicurio.auth.password"),
		Subjects:     TopicName,
		AutoRegister: s.boolean("apicurio.registry.auto-register"),
		UseLatest:    s.boolean("apicurio.registry.find-latest"),
	}
	s.require(address)
	r.readURLs(s, address)
	// The address tells which release of the converter was in use. Release 3 has Confluent's format by default.
	third := false
	for i, native := range r.URLs {
		switch root, version, _ := strings.Cut(native, "/apis/registry/"); version {
		case "v2":
			r.URLs[i] = root + "/apis/ccompat/v6"
		case "v3":
			r.URLs[i], third = root+"/apis/ccompat/v7", true
		default:
			s.fail(address, "does not end in /apis/registry/v2 or /apis/registry/v3")
		}
	}
	if s.isSet("schema.registry.url") {
		r.URLs = nil
		r.readURLs(s, "schema.registry.url")
	}
	for _, needed := range []struct{ name, value string }{
		{"apicurio.registry.as-confluent", "true"},
		{"apicurio.registry.headers.enabled", "false"},
		{"apicurio.registry.use-id", "contentId"},
	} {
		if value := s.text(needed.name); !strings.EqualFold(value, needed.value) && (value != "" || !third) {
			s.fail(needed.name, "must be %s: walpost has only Confluent's wire format, which the topics' consumers must read too", needed.value)
		}
	}
	return r
}
