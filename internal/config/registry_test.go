package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/envelope"
	"github.com/walpost/walpost/internal/config"
)

const (
	confluentClass = "io.confluent.connect.avro.AvroConverter"
	apicurioClass  = "io.apicurio.registry.utils.converter.AvroConverter"
)

// loadAvro reads a connector whose value converter has these options, which are separated by white space.
func loadAvro(t *testing.T, class, options string) (config.Converter, error) {
	t.Helper()
	lines := strings.Fields("name=shop topic.prefix=shop bootstrap.servers=kafka:9092 plugin.name=pgoutput " +
		"database.hostname=db database.user=cdc database.dbname=shop value.converter=" + class)
	for option := range strings.FieldsSeq(options) {
		lines = append(lines, "value.converter."+option)
	}
	path := filepath.Join(t.TempDir(), "shop.properties")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	pipeline, err := config.Load(path, config.Options{})
	if err != nil {
		return config.Converter{}, err
	}
	return pipeline.Source.Value, nil
}

func TestAvroConvertersAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		class, options string
		want           config.Registry
		nullAsDefault  bool
	}{
		"credentials in a list of addresses": {
			class: confluentClass, options: "schema.registry.url=https://cdc:a%2Fb@one:8081/,https://two:8081 schemas.enable=false",
			want: config.Registry{
				URLs: []string{"https://one:8081", "https://two:8081"}, User: "cdc", Password: "a/b", Subjects: config.TopicName, AutoRegister: true,
			},
		},
		"every option": {
			class: confluentClass,
			options: `schema.registry.url=http://other:x@r basic.auth.credentials.source=user_info schema.registry.basic.auth.user.info=key:se:cret
				auto.register.schemas=false use.latest.version=TRUE normalize.schemas=true connect.meta.data=false scrub.invalid.names=true
				key.subject.name.strategy=RecordNameStrategy enhanced.avro.schema.support=true ignore.default.for.nullables=false
				value.subject.name.strategy=io.confluent.kafka.serializers.subject.TopicRecordNameStrategy`,
			want: config.Registry{
				URLs: []string{"http://r"}, User: "key", Password: "se:cret", Subjects: config.TopicRecordName, UseLatest: true, Normalize: true,
				Schemas: envelope.AvroOptions{OmitMetadata: true, Scrub: true},
			},
			nullAsDefault: true,
		},
		"a token": {
			class: confluentClass, options: "schema.registry.url=http://r bearer.auth.credentials.source=STATIC_TOKEN bearer.auth.token=abc",
			want: config.Registry{URLs: []string{"http://r"}, Token: "abc", Subjects: config.TopicName, AutoRegister: true},
		},
		"Apicurio 2 as Confluent": {
			class: apicurioClass,
			options: `apicurio.registry.url=http://r/apis/registry/v2 apicurio.registry.auto-register=true apicurio.registry.find-latest=true
				apicurio.registry.as-confluent=true apicurio.registry.headers.enabled=false apicurio.registry.use-id=contentId`,
			want: config.Registry{URLs: []string{"http://r/apis/ccompat/v6"}, Subjects: config.TopicName, AutoRegister: true, UseLatest: true},
		},
		"Apicurio 3": {
			class: apicurioClass, options: "apicurio.registry.url=http://r/apis/registry/v3/ apicurio.auth.username=u apicurio.auth.password=p",
			want: config.Registry{URLs: []string{"http://r/apis/ccompat/v7"}, User: "u", Password: "p", Subjects: config.TopicName},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := loadAvro(t, c.class, c.options)
			if err != nil {
				t.Fatal(err)
			}
			want := config.Converter{Format: config.Avro, Registry: &c.want, Apicurio: c.class == apicurioClass, NullAsDefault: c.nullAsDefault}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestMistakesInAvroConvertersAreNamedWithoutSecrets(t *testing.T) {
	const url = "schema.registry.url=http://r "
	for _, c := range []struct{ class, options, want string }{
		{confluentClass, "", "value.converter.schema.registry.url"},
		{confluentClass, "schema.registry.url=registry:8081", "https://registry:8081"},
		{confluentClass, "schema.registry.url=https://cdc:1/sesame@r", "percent-encoded"},
		{confluentClass, "schema.registry.url=https://cdc:%sesame@r", "percent-encoded"},
		{confluentClass, url + "basic.auth.user.info=sesame", "user:password"},
		{confluentClass, url + "basic.auth.credentials.source=USER_INFO", "value.converter.basic.auth.user.info"},
		{confluentClass, url + "basic.auth.credentials.source=SASL_INHERIT", "SASL_INHERIT"},
		{confluentClass, url + "bearer.auth.client.secret=sesame", "bearer.auth.client.secret"},
		{confluentClass, url + "value.subject.name.strategy=com.example.Mine", "TopicRecordNameStrategy"},
		{confluentClass, url + "use.schema.id=7", "use.schema.id"},
		{apicurioClass, "apicurio.registry.url=http://r/apis/registry/v2", "apicurio.registry.as-confluent"},
		{apicurioClass, "apicurio.registry.url=http://r/apis/registry/v3 apicurio.registry.use-id=globalId", "must be contentId"},
		{apicurioClass, "apicurio.registry.url=http://r/apis/registry/v3 apicurio.registry.artifact.group-id=g", "artifact.group-id"},
		{apicurioClass, "apicurio.registry.url=http://cdc:sesame@r/api", "/apis/registry/v2"},
	} {
		_, err := loadAvro(t, c.class, c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, want %q and no secret", c.options, err, c.want)
		}
	}
}

func TestSinksNeedTheRegistrySettingsOfTheirSource(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipeline.yaml")
	err := os.WriteFile(path, []byte(`
name: shop
kafka: {bootstrap.servers: "kafka:9092"}
source:
  topic.prefix: shop
  database.hostname: db
  database.user: cdc
  database.dbname: shop
  value.converter: `+confluentClass+`
  value.converter.schema.registry.url: https://registry
  value.converter.schema.registry.ssl.enabled.protocols: TLSv1.3
  value.converter.basic.auth.user.info: ${env:REGISTRY_LOGIN}
sinks: [{name: copy, connection.url: "postgres://app@db/copy"}]`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	options := config.Options{Need: config.OnlySinks}
	if _, err := config.Load(path, options); err == nil || !strings.Contains(err.Error(), "REGISTRY_LOGIN") {
		t.Errorf("without the secret: %v", err)
	}
	t.Setenv("REGISTRY_LOGIN", "cdc:sesame")
	pipeline, err := config.Load(path, options)
	if err != nil {
		t.Fatal(err)
	}
	if registry := pipeline.Sinks[0].ValueRegistry; registry.Password != "sesame" || registry.TLS == nil {
		t.Errorf("got %+v", registry)
	}
}
