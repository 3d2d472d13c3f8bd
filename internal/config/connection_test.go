package config

import (
	"strings"
	"testing"
)

func TestLoginsAreReadFromJAAS(t *testing.T) {
	const endpoint = "sasl.oauthbearer.token.endpoint.url="
	none := map[string]string{}
	for lines, want := range map[string]SASL{
		`plain|M required username="a b" password="x\\"y;=\\\\";`:                      {Mechanism: Plain, User: "a b", Password: `x"y;=\`},
		`SCRAM-SHA-512|M REQUIRED \\ username='a' /* b */ password=c tokenauth="true"`: {Mechanism: ScramSHA512, User: "a", Password: "c", IsToken: true},
		"PLAIN|\nsasl.username=a\nsasl.password=b":                                     {Mechanism: Plain, User: "a", Password: "b"},
		`OAUTHBEARER|M required clientId="a" clientSecret="b" scope="c" extension_logicalCluster="d";` + "\n" + endpoint + "https://login/token": {
			Mechanism: OAuthBearer,
			OAuth:     OAuth{Endpoint: "https://login/token", ClientID: "a", ClientSecret: "b", Scope: "c", Claims: none, Extensions: map[string]string{"logicalCluster": "d"}},
		},
		`OAUTHBEARER|M required oauth.client.id=a oauth.client.secret=b oauth.audience=c oauth.token.endpoint.uri="http://login";`: {
			Mechanism: OAuthBearer,
			OAuth:     OAuth{Endpoint: "http://login", ClientID: "a", ClientSecret: "b", Audience: "c", Claims: none, Extensions: none},
		},
		"OAUTHBEARER|M required;\n" + endpoint + "file:///run/token":                                                                 {Mechanism: OAuthBearer, OAuth: OAuth{File: "/run/token", Claims: none, Extensions: none}},
		`AWS_MSK_IAM|M required awsRoleArn="arn:a" awsProfileName=b;`:                                                                {Mechanism: MSKIAM, AWS: AWS{Role: "arn:a", Profile: "b"}},
		"OAUTHBEARER|M required;\nsasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler": {Mechanism: MSKIAM},
	} {
		source := sourceWith(t, "security.protocol=sasl_plaintext", "sasl.mechanism="+strings.Replace(lines, "|", "\nsasl.jaas.config=", 1))
		wantSame(t, source.Kafka.SASL, &want)
	}
}

func TestIncompleteSecuritySettingsNameWhatIsMissing(t *testing.T) {
	const sasl = "security.protocol=SASL_SSL\nsasl.mechanism="
	for lines, want := range map[string]string{
		"security.protocol=SASL_SSL": "c: sasl.mechanism: is required",
		sasl + "PLAIN":               "c: sasl.jaas.config: must give a user and a password",
		sasl + "OAUTHBEARER":         "c: sasl.oauthbearer.token.endpoint.url: must be an https:",
		sasl + "PLAIN\nsasl.jaas.config=M required a=b; N required;": "c:9: sasl.jaas.config: must have the form",
		"security.protocol=SSL\nssl.truststore.location=/absent":     "c:8: ssl.truststore.location: cannot read /absent: no such file",
		"security.protocol=SSL\nssl.truststore.certificates=text":    "c:8: ssl.truststore.certificates: it holds no certificate",
		"database.sslmode=verify-ca":                                 "c: database.sslrootcert: is required under sslmode=verify-ca",
	} {
		t.Setenv("HOME", t.TempDir())
		_, err := parse("c", leastSource+lines, Options{})
		wantMistakes(t, err, want)
	}
}

func TestEachClientOfASourceMayHaveItsOwnLogin(t *testing.T) {
	const login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.password=x\nproducer.override.sasl.username=writer\nsignal.enabled.channels=kafka"
	users := func(lines ...string) []string {
		source := sourceWith(t, append(lines, login)...)
		var users []string
		for _, client := range []Kafka{source.Kafka, source.Admin, source.Consumer, source.Signals.Kafka} {
			if users = append(users, "nobody"); client.SASL != nil {
				users[len(users)-1] = client.SASL.User
			}
		}
		return users
	}
	wantSame(t, users(), []string{"writer", "writer", "writer", "writer"})
	wantSame(t, users("admin.override.sasl.username=admin", "consumer.sasl.username=reader"), []string{"writer", "admin", "reader", "reader"})
	wantSame(t, users("signal.consumer.sasl.username=listener"), []string{"writer", "writer", "writer", "listener"})
	wantSame(t, users("signal.kafka.bootstrap.servers=elsewhere:9092"), []string{"writer", "writer", "writer", "nobody"})
}

func TestATargetIsReadFromItsURL(t *testing.T) {
	target := func(lines string) (*Pipeline, error) {
		set := strings.Split("connection.url="+lines, "\n")
		return parse("c", strings.Replace(twoSinks, `, connection.password: "${env:WALPOST_SINK_PASSWORD}"`, "", 1), Options{Set: set, Need: OnlySinks})
	}
	for lines, want := range map[string]Database{
		"postgres://app:p%40ss@db:6432/shop?sslmode=disable":                                             {Host: "db", Port: 6432, User: "app", Password: "p@ss", Name: "shop"},
		"jdbc:postgresql://[::1]/shop?user=a&sslmode=disable&currentSchema=s&ApplicationName=x":          {Host: "::1", Port: 5432, User: "a", Name: "shop", SearchPath: "s"},
		"postgresql:///?host=/run/pg&user=a&password=b&sslmode=disable\nconnection.password=written out": {Host: "/run/pg", Port: 5432, User: "a", Password: "written out", Name: "a"},
	} {
		want.SSLMode, want.IsTarget = SSLDisable, true
		pipeline, err := target(lines)
		if err != nil {
			t.Fatal(err)
		}
		wantSame(t, pipeline.Sinks[0].Database, want)
	}
	for url, want := range map[string]string{
		"jdbc:mysql://db/shop":          "--set: connection.url: must start with postgres://",
		"postgres://a@one,two/shop":     "--set: connection.url: names several hosts",
		"postgres://a@db:99999/shop":    "--set: connection.url: its port is not",
		"postgres://a@db/shop?sslcrl=x": "--set: connection.url: has a parameter that is not supported",
	} {
		_, err := target(url)
		wantMistakes(t, err, want)
	}
}
