//go:build security

package security

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/kafka"
)

const (
	saslPassword = secretMark + "-sasl"
	modules      = "org.apache.kafka.common.security."
)

var sharedSecureKafka stack.Shared[*stack.Kafka]

// secureKafka checks ACLs. The user "client" may do all, as may anybody on the plain listener; "limited" may do nothing.
func secureKafka(t *testing.T) *stack.Kafka {
	t.Helper()
	properties := stack.Properties{
		"authorizer.class.name":                      "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                "User:ANONYMOUS;User:client;User:CN=client",
		"ssl.keystore.type":                          "PEM",
		"ssl.keystore.location":                      file(t, "server.pem"),
		"ssl.truststore.type":                        "PEM",
		"ssl.truststore.location":                    file(t, "ca.crt"),
		"sasl.enabled.mechanisms":                    "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.mutual.ssl.client.auth":       "required",
		"listener.name.twin.ssl.keystore.location":   file(t, "twin.pem"),
		"listener.name.open.sasl.enabled.mechanisms": "PLAIN",
	}
	users := modules + `plain.PlainLoginModule required user_client="` + saslPassword + `" user_limited="` + saslPassword + `";`
	for name, module := range map[string]string{
		"open.plain":          users,
		"login.plain":         users,
		"login.scram-sha-256": modules + "scram.ScramLoginModule required;",
		"login.scram-sha-512": modules + "scram.ScramLoginModule required;",
		"login.oauthbearer":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	} {
		properties["listener.name."+name+".sasl.jaas.config"] = module
	}
	return sharedSecureKafka.Get(t, func(t stack.T) *stack.Kafka {
		return stack.StartKafka(t, stack.KafkaConfig{
			Properties: properties,
			Listeners:  map[string]string{"TLS": "SSL", "TWIN": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "OPEN": "SASL_PLAINTEXT"},
			FormatArgs: []string{
				"--add-scram", "SCRAM-SHA-256=[name=client,password=" + saslPassword + "]",
				"--add-scram", "SCRAM-SHA-512=[name=client,password=" + saslPassword + "]",
			},
		})
	})
}

// listener returns the properties for a listener, with further ones as pairs of a name and a value.
func listener(t *testing.T, name, protocol string, pairs ...string) stack.Properties {
	t.Helper()
	broker := secureKafka(t)
	properties := stack.Properties{"bootstrap.servers": broker.Addr, "security.protocol": protocol, "ssl.truststore.location": file(t, "ca.crt")}
	if name != "" {
		properties["bootstrap.servers"] = broker.Listeners[name]
	}
	for i := 0; i < len(pairs); i += 2 {
		properties[pairs[i]] = pairs[i+1]
	}
	return properties
}

// kafkaCase is properties, with the cure in their failure if they are to fail.
type kafkaCase struct {
	properties stack.Properties
	cure       string
}

// runKafkaCases creates a topic, which the broker allows only once it knows the client for a super user.
func runKafkaCases(t *testing.T, cases map[string]kafkaCase) {
	createTopic := func(t *testing.T, properties stack.Properties) error {
		source, err := load(t, properties)
		if err != nil {
			return err
		}
		client, err := kafka.Connect(t.Context(), source.Kafka, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		defer client.Close()
		_, err = kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, stack.UniqueName())
		return kafka.WithGrant(err)
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if err := createTopic(t, c.properties); c.cure != "" {
				wantFailure(t, err, c.cure)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestKafkaIsCheckedAgainstEveryKindOfTrustStore(t *testing.T) {
	trusting := func(name, password string) stack.Properties {
		return listener(t, "TLS", "SSL", "ssl.truststore.location", file(t, name), "ssl.truststore.password", password)
	}
	const anyHost = "ssl.endpoint.identification.algorithm"
	runKafkaCases(t, map[string]kafkaCase{
		"PEM":                     {properties: trusting("ca.crt", "")},
		"PEM on one line":         {properties: listener(t, "TLS", "SSL", "ssl.truststore.location", "", "ssl.truststore.certificates", strings.ReplaceAll(content(t, "ca.crt"), "\n", " "))},
		"JKS":                     {properties: trusting("trust.jks", storePassword)},
		"JKS without password":    {properties: trusting("trust.jks", "")},
		"JKS with a key":          {properties: trusting("client.jks", storePassword)},
		"PKCS#12":                 {properties: trusting("trust.p12", storePassword)},
		"PKCS#12 with a key":      {properties: trusting("both.p12", storePassword)},
		"JKS, wrong password":     {trusting("trust.jks", secretMark), "ssl.truststore.password: cannot read"},
		"PKCS#12, wrong password": {trusting("trust.p12", secretMark), "ssl.truststore.password: cannot read"},
		"stranger":                {trusting("stranger.crt", ""), "set ssl.truststore.location"},
		"system roots":            {listener(t, "TLS", "SSL", "ssl.truststore.location", ""), "set ssl.truststore.location"},
		"TLS 1.2":                 {properties: listener(t, "TLS", "SSL", "ssl.enabled.protocols", "TLSv1.2,TLSv1.1")},
		"other name":              {listener(t, "TWIN", "SSL"), "is for localhost, not for 127.0.0.1"},
		"other name allowed":      {properties: listener(t, "TWIN", "SSL", anyHost, "")},
		"any name, but stranger":  {listener(t, "TWIN", "SSL", anyHost, "", "ssl.truststore.location", file(t, "stranger.crt")), "not trusted"},
	})
}

func TestKafkaTakesClientCertificatesFromEveryKindOfKeyStore(t *testing.T) {
	store := func(name, password, key string) stack.Properties {
		return listener(t, "MUTUAL", "SSL", "ssl.keystore.location", file(t, name), "ssl.keystore.password", password, "ssl.key.password", key)
	}
	runKafkaCases(t, map[string]kafkaCase{
		"PEM file":                {properties: store("client.pem", "", "")},
		"PKCS#12":                 {properties: store("client.p12", storePassword, "")},
		"PKCS#12 from keytool":    {properties: store("both.p12", storePassword, storePassword)},
		"JKS":                     {properties: store("client.jks", storePassword, keyPassword)},
		"JKS, wrong key password": {store("client.jks", storePassword, ""), "ssl.key.password: cannot read"},
		"a trust store":           {store("trust.jks", storePassword, ""), "ssl.keystore.location: there is no private key"},
		"none":                    {listener(t, "MUTUAL", "SSL"), "ssl.keystore.location"},
		"PEM text": {properties: listener(t, "MUTUAL", "SSL", "ssl.keystore.type", "PEM", "ssl.key.password", keyPassword,
			"ssl.keystore.key", strings.ReplaceAll(content(t, "3des.key"), "\n", ""), "ssl.keystore.certificate.chain", content(t, "client.crt"))},
	})
}

func withPassword(t *testing.T, name, protocol, mechanism, user, password string) stack.Properties {
	t.Helper()
	return listener(t, name, protocol, "sasl.mechanism", mechanism,
		"sasl.jaas.config", fmt.Sprintf(modules+"scram.ScramLoginModule required username=%q password=%q;", user, password))
}

func TestKafkaLoginsWithAPassword(t *testing.T) {
	cases := map[string]kafkaCase{
		"without TLS":     {properties: withPassword(t, "OPEN", "SASL_PLAINTEXT", "PLAIN", "client", saslPassword)},
		"other mechanism": {withPassword(t, "OPEN", "SASL_PLAINTEXT", "SCRAM-SHA-512", "client", saslPassword), "it does not offer SCRAM-SHA-512"},
		"without rights":  {withPassword(t, "OPEN", "SASL_PLAINTEXT", "PLAIN", "limited", saslPassword), "to grant with kafka-acls.sh"},
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		cases[mechanism] = kafkaCase{properties: withPassword(t, "LOGIN", "SASL_SSL", mechanism, "client", saslPassword)}
		cases[mechanism+", wrong password"] = kafkaCase{withPassword(t, "LOGIN", "SASL_SSL", mechanism, "client", secretMark), "check the credentials in sasl.jaas.config"}
	}
	runKafkaCases(t, cases)
}

func TestTheWrongSecurityProtocolIsNamed(t *testing.T) {
	runKafkaCases(t, map[string]kafkaCase{
		"plain to TLS":  {listener(t, "TLS", "PLAINTEXT"), "security.protocol=PLAINTEXT"},
		"plain to SASL": {listener(t, "OPEN", "PLAINTEXT"), "security.protocol=PLAINTEXT"},
		"TLS to plain":  {listener(t, "", "SSL"), "security.protocol=SSL"},
		"TLS to SASL":   {listener(t, "LOGIN", "SSL"), "security.protocol=SSL"},
		"SASL to plain": {withPassword(t, "", "SASL_PLAINTEXT", "PLAIN", "client", saslPassword), "use a security.protocol without SASL"},
	})
}

// token is unsigned, which is what the broker's built-in validator takes.
func token(life time.Duration) string {
	encode, now := base64.RawURLEncoding.EncodeToString, time.Now()
	claims := fmt.Appendf(nil, `{"sub":"client","iat":%d,"exp":%d}`, now.Add(-time.Hour).Unix(), now.Add(life).Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

func TestKafkaLoginsWithOAuth(t *testing.T) {
	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if id != "walpost" || secret != saslPassword || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" {
			http.Error(w, "unknown client "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token(time.Hour))
	}))
	identity, err := tls.LoadX509KeyPair(file(t, "server.crt"), file(t, "server.key"))
	stack.Check(t, "reading the server's key", err)
	issuer.TLS = &tls.Config{Certificates: []tls.Certificate{identity}}
	issuer.StartTLS()
	defer issuer.Close()

	bearer := func(endpoint, options string, args ...any) stack.Properties {
		return listener(t, "LOGIN", "SASL_SSL", "sasl.mechanism", "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url", endpoint,
			"sasl.jaas.config", fmt.Sprintf(modules+"oauthbearer.OAuthBearerLoginModule required "+options+";", args...))
	}
	const client = `clientId="walpost" clientSecret=%q scope="kafka" extension_logicalCluster="a" ssl.truststore.location=%q`
	ca := file(t, "ca.crt")
	runKafkaCases(t, map[string]kafkaCase{
		"client credentials": {properties: bearer(issuer.URL, client, saslPassword, ca)},
		"Strimzi's options": {properties: bearer("", `oauth.token.endpoint.uri=%q oauth.client.id=walpost oauth.client.secret=%q oauth.scope=kafka oauth.ssl.truststore.location=%q`,
			issuer.URL, saslPassword, ca)},
		"file":             {properties: bearer("file:"+stack.WriteFile(t, "token", token(time.Hour)+"\n"), "")},
		"unsigned":         {properties: bearer("", `unsecuredLoginStringClaim_sub="client"`)},
		"wrong secret":     {bearer(issuer.URL, client, secretMark, ca), "answers 401 Unauthorized; check its URL, and the client's id, secret and scope"},
		"untrusted issuer": {bearer(issuer.URL, client, saslPassword, file(t, "stranger.crt")), "unknown authority"},
		"expired":          {bearer("", "oauth.access.token=%q", token(-time.Minute)), "sasl.jaas.config"},
	})
}
