package config

import (
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Kafka says how to reach a cluster.
type Kafka struct {
	Brokers []string
	// TLS is nil for plain text, and SASL for no login.
	TLS  *tls.Config
	SASL *SASL
	// ClientID is empty for the default.
	ClientID string
	// Rack lets a consumer fetch from a near replica.
	Rack string
	// Compression is Kafka's compression.type. Empty means lz4.
	Compression string
}

// role is one of the clients that Kafka Connect has for a connector.
type role string

const (
	producerRole role = "producer."
	consumerRole role = "consumer."
	adminRole    role = "admin."
)

// client is the view of one client's properties. Unlike in Kafka Connect, those without a prefix count for all.
func (s *settings) client(r role) *settings { return s.under(string(r)+"override.", string(r), "") }

func (s *settings) kafka(r role) Kafka {
	c := s.client(r)
	c.require("bootstrap.servers")
	return c.readKafka(c.brokers("bootstrap.servers"))
}

// kafkaBeside reads a further client of a source, which is like its producer unless it has a connection of its own.
func (s *settings) kafkaBeside(r role, producer Kafka) Kafka {
	if !s.under(string(r)+"override.", string(r)).hasConnection() {
		return producer
	}
	c := s.client(r)
	if !c.isSet("bootstrap.servers") {
		return c.readKafka(producer.Brokers)
	}
	return c.readKafka(c.brokers("bootstrap.servers"))
}

// signalKafka reads the client of the signal topic. The connector's credentials go to no cluster but its own.
func (s *settings) signalKafka(main Kafka) Kafka {
	brokers := s.brokers("signal.kafka.bootstrap.servers")
	c := s.under("signal.consumer.")
	if c.isSet("bootstrap.servers") {
		brokers = c.brokers("bootstrap.servers")
	}
	if brokers == nil {
		brokers = main.Brokers
	}
	sameCluster := slices.ContainsFunc(brokers, func(broker string) bool { return slices.Contains(main.Brokers, broker) })
	if sameCluster && !c.isSet("security.protocol") {
		if !c.hasConnection() {
			return main
		}
		c = s.under(slices.Concat(c.prefixes, s.client(consumerRole).prefixes)...)
	}
	return c.readKafka(brokers)
}

func (s *settings) hasConnection() bool {
	return slices.ContainsFunc([]string{"bootstrap.", "security.", "sasl.", "ssl."}, s.hasAny)
}

func (s *settings) readKafka(brokers []string) Kafka {
	k := Kafka{Brokers: brokers, ClientID: s.text("client.id"), Rack: s.text("client.rack"), Compression: choice[string](s, "compression.type")}
	protocol := choice[string](s, "security.protocol")
	if strings.HasSuffix(protocol, "SSL") && !s.offline {
		k.TLS = s.tls()
		if k.TLS == nil {
			k.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		}
	}
	if strings.HasPrefix(protocol, "SASL") && !s.offline {
		login, renewal := renewable(s, (*settings).sasl)
		k.SASL, login.Renewal = login, renewal
	}
	s.fenceKafka(k)
	return k
}

// brokers reads a list of host:port. Like Kafka, it allows a protocol before each.
func (s *settings) brokers(name string) []string {
	var brokers []string
	for item := range strings.FieldsSeq(strings.ReplaceAll(s.text(name), ",", " ")) {
		if _, rest, ok := strings.Cut(item, "://"); ok {
			item = rest
		}
		if strings.Contains(item, "@") {
			s.fail(name, "cannot hold credentials; those go in sasl.jaas.config")
			continue
		}
		host, port, _ := net.SplitHostPort(item)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			s.fail(name, "%q is not of the form host:port", item)
		}
		brokers = append(brokers, item)
	}
	if brokers == nil && s.isSet(name) {
		s.fail(name, "names no broker")
	}
	return brokers
}
