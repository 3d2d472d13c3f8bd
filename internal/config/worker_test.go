package config

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walpost/walpost/internal/certs/certtest"
)

func workerWith(t *testing.T, lines ...string) (*Worker, error) {
	t.Helper()
	return LoadWorker(tempFile(t, "worker.properties", "bootstrap.servers=kafka:9092\ngroup.id=connect\n"+strings.Join(lines, "\n")), nil)
}

func mustWorker(t *testing.T, lines ...string) *Worker {
	t.Helper()
	w, err := workerWith(t, lines...)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// wantRefusal checks that err contains cure, or that it is nil if cure is empty.
func wantRefusal(t *testing.T, of any, err error, cure string) {
	t.Helper()
	if (err == nil) != (cure == "") || (err != nil && !strings.Contains(err.Error(), cure)) {
		t.Errorf("%v\n got: %v\nwant: %s", of, err, cure)
	}
}

// propertiesOf reads lines of the form key=value.
func propertiesOf(lines ...string) map[string]string {
	properties := map[string]string{}
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		properties[key] = value
	}
	return properties
}

const (
	postedSource = "name=shop\nconnector.class=PostgresConnector\ntopic.prefix=shop\ndatabase.hostname=db\ndatabase.user=cdc\ndatabase.dbname=shop"
	postedSink   = "name=copy\nconnector.class=JdbcSinkConnector\ntopics.regex=.*\nconnection.url=postgres://app@db/copy"
)

func TestAWorkerListensOnLoopbackUnlessToldOtherwise(t *testing.T) {
	wantSame(t, mustWorker(t).Listeners, []Listener{{Host: "127.0.0.1", Port: "8083"}})
	wantSame(t, mustWorker(t, "rest.port=9000").Listeners, []Listener{{Host: "127.0.0.1", Port: "9000"}})
	wantSame(t, mustWorker(t, "listeners=HTTP://LocalHost:1, http://[::1]:2").Listeners, []Listener{{Host: "127.0.0.1", Port: "1"}, {Host: "::1", Port: "2"}})
}

func TestAnotherAddressNeedsALoginOrAnOptOut(t *testing.T) {
	const open = "can be reached from other machines"
	users := "rest.basic.auth.file=" + tempFile(t, "users", "admin: secret")
	https := "listeners=https://:8443\nssl.keystore.location=" + identityFile(t)
	trust := "\nssl.truststore.location=" + identityFile(t)
	for lines, cure := range map[string]string{
		"listeners=http://:8083":                              open,
		"listeners=http://[::]:8083":                          open,
		"listeners=http://127.0.0.1:8083,http://0.0.0.0:8083": open,
		"listeners=http://connect.example.com:8083":           open,
		"rest.host.name=192.0.2.1":                            open,
		"listeners=http://:8083\nssl.client.auth=required":    open,
		https: open,
		https + trust + "\nssl.client.auth=requested":           open,
		https + trust + "\nssl.client.auth=REQUIRED":            "",
		https + "\nssl.client.auth=required":                    "needs ssl.truststore.location",
		"listeners=https://127.0.0.1:8443":                      "keystore.location: is required",
		"listeners=http://:8083\n" + users:                      "",
		"listeners=http://:80\nrest.allow.unauthenticated=true": "",
		"listeners=127.0.0.1:8083":                              "is not of the form",
		"rest.basic.auth.file=" + tempFile(t, "none", "# no"):   "names no user",
		"rest.basic.auth.file=" + tempFile(t, "blank", "a="):    "has no password",
		"rest.basic.auth.fiel=users":                            "did you mean rest.basic.auth.file",
		"rest.extension.classes=BasicAuthSecurityRestExtension": "asks for passwords",
		"rest.extension.classes=com.example.SingleSignOn":       "is not supported",
		"group.id=":                         "is required",
		"connector.class=PostgresConnector": "this is a connector's file",
	} {
		_, err := workerWith(t, lines)
		wantRefusal(t, lines, err, cure)
	}
}

func TestAPostedConnectorReadsOnlyTheFilesAndVariablesThatAreAllowed(t *testing.T) {
	allowed, private := tempFile(t, "db", "password=open"), tempFile(t, "db", "password=private")
	folder, identity := filepath.Dir(allowed), identityFile(t)
	for link, target := range map[string]string{"out": private, "up": filepath.Dir(private), "in": allowed} {
		if err := os.Symlink(target, filepath.Join(folder, link)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("CDC_PASSWORD", "open")
	t.Setenv("NOT_CDC_PASSWORD", "private")
	w := mustWorker(t, "config.providers=secrets", "config.providers.secrets.class=FileConfigProvider",
		"config.providers.secrets.param.allowed.paths="+folder, "config.providers.env.param.allowlist.pattern=CDC_.*", "client.id=${file:"+private+":password}")

	const path, variable, aws = "may not read /", "may not read the environment variable", "connector.aws.identity.allowed"
	const oauth = "\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"
	source, sink := postedSource+"\n", postedSink+"\n"
	for lines, cure := range map[string]string{
		source + "database.password=${secrets:" + allowed + ":password}":                              "",
		source + "database.password=${directory:" + folder + ":in}":                                   "",
		source + "database.password=${env:CDC_PASSWORD}":                                              "",
		source + "database.password=${file:" + folder + "/missing:password}":                          "cannot read",
		source + "database.password=${env:NOT_CDC_PASSWORD}":                                          variable,
		source + "database.user=${env:HOME}\nconfig.providers.env.param.allowlist.pattern=.*":         variable,
		source + "database.user=${e:HOME}\nconfig.providers.e.class=EnvVarConfigProvider":             "a config provider that walpost lacks",
		source + "database.password=${file:" + private + ":password}":                                 path,
		source + "database.password=${file:" + private + ".missing:password}":                         path,
		source + "database.password=${file:" + folder + "2/db:password}":                              path,
		source + "database.password=${file:" + folder + "/out:password}":                              path,
		source + "database.password=${file:" + folder + "/up/missing:password}":                       path,
		source + "database.password=${file:" + folder + "/up/../db:password}":                         path,
		source + "database.password=${directory:" + folder + ":out}":                                  path,
		source + "database.password=${file:db:password}":                                              "give an absolute path",
		source + "database.sslkey=" + identity:                                                        path,
		source + "database.sslmode=verify-ca\ndatabase.sslrootcert=" + identity:                       path,
		source + "database.hostname=" + filepath.Dir(private):                                         path,
		source + "security.protocol=SSL\nproducer.override.ssl.keystore.location=" + identity:         path,
		source + oauth + "sasl.oauthbearer.token.endpoint.url=file:" + private:                        path,
		source + oauth + `sasl.jaas.config=M required oauth.access.token.location="` + private + `";`: path,
		source + oauth + "sasl.oauthbearer.token.endpoint.url=https://login\n" +
			`sasl.jaas.config=M required clientId=a clientSecret=b ssl.keystore.location="` + identity + `";`: path,
		source + "value.converter=AvroConverter\nvalue.converter.schema.registry.url=https://registry\n" +
			"value.converter.schema.registry.ssl.keystore.location=" + identity: path,
		source + "database.iam.enabled=true":                              aws,
		source + "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM": aws,
		sink + "connection.url=postgres://app@db/copy?sslkey=" + identity: path,
		sink + "connection.url=postgres://app@/copy?host=" + private:      path,
		sink + "connection.url=postgres://app@db/copy?iam.enabled=true":   aws,
		sink + "errors.deadletterqueue.topic.name=" + w.Topic():           "a topic of the workers' own",
	} {
		_, err := w.Load(propertiesOf(lines))
		wantRefusal(t, lines, err, cure)
	}

	_, err := mustWorker(t, "config.providers=env").Load(propertiesOf(source + "database.password=${env:CDC_PASSWORD}"))
	wantRefusal(t, "a worker that allows nothing", err, variable)
	_, err = mustWorker(t, aws+"=true").Load(propertiesOf(source + "database.iam.enabled=true"))
	wantRefusal(t, "a worker that allows AWS", err, "")

	pipeline, err := w.Load(propertiesOf(postedSink))
	if err != nil {
		t.Fatal(err)
	}
	own, _ := pipeline.Sinks[0].Reads(w.Topic())
	other, _ := pipeline.Sinks[0].Reads("shop.public.orders")
	wantSame(t, []bool{own, other}, []bool{false, true})
}

func TestTheWorkersLoginsGoOnlyWhereTheWorkerSendsThem(t *testing.T) {
	const kept = "the worker's login goes nowhere else"
	scram := mustWorker(t, "security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512", `sasl.jaas.config=M required username=worker password=private;`)
	oauth := mustWorker(t, "security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=https://login",
		"sasl.oauthbearer.client.credentials.client.id=worker", "sasl.oauthbearer.client.credentials.client.secret=private")
	certified := mustWorker(t, "security.protocol=SSL", "ssl.keystore.location="+identityFile(t))
	principal := mustWorker(t, "connector.client.config.override.policy=Principal")
	const own = "\nproducer.override.sasl.jaas.config=M required username=own password=own;"
	for _, c := range []struct {
		worker      *Worker
		lines, cure string
	}{
		{scram, "producer.override.bootstrap.servers=kafka:9092\nproducer.override.security.protocol=SASL_SSL", ""},
		{scram, "producer.override.bootstrap.servers=other:9092" + own, ""},
		{scram, "producer.override.bootstrap.servers=other:9092", kept},
		{scram, "bootstrap.servers=kafka:9092,other:9092", kept},
		{scram, "admin.override.bootstrap.servers=other:9092" + own, kept},
		{scram, "signal.enabled.channels=kafka\nsignal.consumer.bootstrap.servers=other:9092,kafka:9092", kept},
		{scram, "sasl.mechanism=PLAIN", kept},
		{scram, "consumer.security.protocol=SASL_PLAINTEXT", kept},
		{scram, "ssl.endpoint.identification.algorithm=", kept},
		{oauth, "compression.type=zstd", ""},
		{oauth, "sasl.oauthbearer.token.endpoint.url=https://other", kept},
		{certified, "compression.type=zstd", ""},
		{certified, "bootstrap.servers=other:9092", kept},
		{principal, own[1:], ""},
		{principal, "producer.override.bootstrap.servers=other:9092", "override.policy"},
	} {
		_, err := c.worker.Load(propertiesOf(postedSource, c.lines))
		wantRefusal(t, c.lines, err, c.cure)
	}

	registry := mustWorker(t, "value.converter=AvroConverter", "value.converter.schema.registry.url=https://registry", "value.converter.basic.auth.user.info=worker:private")
	for lines, want := range map[string][]string{
		"tasks.max=1":                   {"https://registry", "private"},
		"value.converter=AvroConverter": {"https://other", ""},
	} {
		pipeline, err := registry.Load(propertiesOf(postedSource, lines, "value.converter.schema.registry.url=https://other"))
		if err != nil {
			t.Fatal(err)
		}
		got := pipeline.Source.Value.Registry
		wantSame(t, []string{got.URLs[0], string(got.Password)}, want)
	}
}

func TestSecretsThatAreWrittenOutAreMasked(t *testing.T) {
	for line, want := range map[string]string{
		"database.password=hunter2":                      "database.password=********",
		"database.password=hunter2${env:X}":              "database.password=********",
		"database.password=${file:/secrets/db:password}": "",
		"database.password=":                             "",
		"database.user=cdc":                              "",
		"ssl.keystore.key=hunter2":                       "ssl.keystore.key=********",
		"hibernate.connection.password=hunter2":          "hibernate.connection.password=********",
		"schema.history.internal.producer.sasl.jaas.config=M required password=hunter2;":   "schema.history.internal.producer.sasl.jaas.config=********",
		`sasl.jaas.config=M required username="u" password="${env:X}";`:                    "",
		`sasl.jaas.config=M required password=hunter2 password="${env:X}";`:                "sasl.jaas.config=********",
		"connection.url=jdbc:postgresql://db:5432/copy?user=app":                           "",
		"connection.url=postgres://app@db:5432/copy":                                       "",
		"connection.url=postgres://${env:U}:${env:P}@db/copy":                              "",
		"connection.url=postgres://app:hun/ter@2@db/copy":                                  "connection.url=postgres://app:********@db/copy",
		"connection.url=postgres://db:5432/copy?pass%77ord=hunter@2&user=app":              "connection.url=postgres://db:5432/copy?pass%77ord=********&user=app",
		"connection.url=host=db password=hunter2":                                          "connection.url=********",
		"value.converter.schema.registry.url=http://a:hunter2@one,http://b:hunter2@two":    "value.converter.schema.registry.url=http://a:********@two",
		"value.converter.basic.auth.user.info=a:hunter2":                                   "value.converter.basic.auth.user.info=********",
		"column.mask.hash.MD5.with.salt.hunter2=a\ncolumn.mask.hash.MD5.with.salt.other=b": "column.mask.hash.MD5.with.salt.********=a\ncolumn.mask.hash.MD5.with.salt.********2=b",
	} {
		stored := propertiesOf(line)
		if want == "" {
			want = line
		}
		wantSame(t, Mask(stored), propertiesOf(want))
		back, err := Unmask(Mask(stored), stored)
		wantRefusal(t, line, err, "")
		wantSame(t, back, stored)
	}
}

func TestASecretIsKeptOnlyWhileItGoesTheSameWay(t *testing.T) {
	const again, none = "must be given again", "no secret is stored"
	const (
		database = "database.hostname=db\ndatabase.sslmode=verify-full\ndatabase.password=hunter2"
		target   = "connection.url=postgres://app@db/copy\nconnection.password=hunter2"
		inURL    = "connection.url=postgres://app:hunter2@db/copy"
		registry = "value.converter.schema.registry.url=https://registry\nvalue.converter.bearer.auth.token=hunter2"
		kafka    = "producer.override.sasl.jaas.config=M required username=u password=hunter2;"
	)
	for _, c := range []struct{ stored, change, cure string }{
		{database, "table.include.list=public.orders\nbootstrap.servers=other:1", ""},
		{database, "database.hostname=other\ndatabase.password=new", ""},
		{database, "database.hostname=other", again},
		{database, "database.port=5433", again},
		{database, "database.sslmode=disable", again},
		{database, "database.sslpassword=********", none},
		{database, "column.mask.hash.MD5.with.salt.********=a", "in place of a salt"},
		{database, "transforms.mask.replacement=********", ""},
		{target, "connection.url=postgres://app@db/copy?host=other", again},
		{inURL, "connection.url=postgres://app:********@other/copy", none},
		{inURL, "connection.sslmode=disable", again},
		{registry, "key.converter.schema.registry.url=https://other", ""},
		{registry, "value.converter.schema.registry.url=https://other", again},
		{kafka, "database.hostname=other", ""},
		{kafka, "bootstrap.servers=other:1", again},
		{kafka, "signal.kafka.bootstrap.servers=other:1", again},
		{kafka, "producer.sasl.mechanism=PLAIN", again},
		{kafka, "ssl.endpoint.identification.algorithm=", again},
	} {
		stored := propertiesOf(c.stored)
		posted := Mask(stored)
		maps.Copy(posted, propertiesOf(c.change))
		_, err := Unmask(posted, stored)
		wantRefusal(t, c, err, c.cure)
	}
}

func FuzzWhatIsReadCanBePutBack(f *testing.F) {
	f.Add("connection.url", "postgres://app:secret@db/copy?password=other")
	f.Add("sasl.jaas.config", `M required password="secret";`)
	f.Add("column.mask.hash.MD5.with.salt.secret", "public.orders.name")
	f.Add("database.password", hidden)
	f.Fuzz(func(t *testing.T, key, value string) {
		stored := map[string]string{key: value}
		back, err := Unmask(Mask(stored), stored)
		wantRefusal(t, stored, err, "")
		wantSame(t, back, stored)
	})
}

// identityFile holds a key with its own certificate.
func identityFile(t *testing.T) string {
	t.Helper()
	return tempFile(t, "identity.pem", certtest.SelfSigned())
}
