package config

import (
	"os"
	"testing"
)

func TestCredentialsFollowTheirFileAndOutlastItsRotation(t *testing.T) {
	file := tempFile(t, "secrets", "secret=first")
	secret := "${file:" + file + ":secret}"
	pipeline, err := parse("c.properties", leastSource, Options{Set: []string{
		"database.password=" + secret, "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=u", "sasl.password=" + secret,
		"value.converter=" + avroConverter, "value.converter.schema.registry.url=http://registry", "value.converter.bearer.auth.token=" + secret,
	}})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		content string
		want    Secret
	}{{"secret=first", "first"}, {"secret=second", "second"}, {"", "second"}, {"secret=third", "third"}} {
		if err := os.WriteFile(file, []byte(step.content), 0o600); err != nil {
			t.Fatal(err)
		}
		source := pipeline.Source
		got := []Secret{source.Database.Renewed().Password, source.Kafka.SASL.Renewed().Password, source.Value.Registry.Renewed().Token}
		wantSame(t, got, []Secret{step.want, step.want, step.want})
	}
}
