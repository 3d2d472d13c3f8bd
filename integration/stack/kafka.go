package stack

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka is a broker, which unless [StartKafkaCluster] made it is the whole cluster.
// Its Addr is a listener without TLS or SASL.
type Kafka struct {
	Server
	// Listeners has the host:port of each listener that [KafkaConfig] asked for, by name.
	Listeners map[string]string

	dataDir string
}

// KafkaConfig says how a broker differs from the shared one.
type KafkaConfig struct {
	Properties Properties        // the broker's settings
	Listeners  map[string]string // further listeners: name to security protocol, such as SASL_SSL
	FormatArgs []string          // for `kafka-storage format`, such as --add-scram
	JVM        []string          // replaces the JVM options, which favour a quick start
}

// StartKafka starts a private Apache Kafka.
func StartKafka(t T, config KafkaConfig) *Kafka {
	t.Helper()
	return StartKafkaCluster(t, 1, config)[0]
}

// StartKafkaCluster starts n brokers, each also a controller, whose node ids count from 1.
// Kafka's own topics get a replica on each, of which a majority must be in sync.
func StartKafkaCluster(t T, n int, config KafkaConfig) []*Kafka {
	t.Helper()
	controllers, voters := make([]string, n), make([]string, n)
	for i := range n {
		controllers[i] = FreeAddr(t)
		voters[i] = fmt.Sprintf("%d@%s", i+1, controllers[i])
	}
	replicas, majority := strconv.Itoa(n), strconv.Itoa(n/2+1)
	config.Properties = Merge(brokerSettings, Properties{
		"controller.quorum.voters":                         strings.Join(voters, ","),
		"default.replication.factor":                       replicas,
		"min.insync.replicas":                              majority,
		"offsets.topic.replication.factor":                 replicas,
		"transaction.state.log.replication.factor":         replicas,
		"transaction.state.log.min.isr":                    majority,
		"share.coordinator.state.topic.replication.factor": replicas,
		"share.coordinator.state.topic.min.isr":            majority,
	}, config.Properties)

	brokers := make([]*Kafka, n)
	for i := range brokers {
		brokers[i] = formatBroker(t, i+1, controllers[i], config)
		brokers[i].begin(t) // None is ready before a majority runs.
	}
	for _, k := range brokers {
		k.awaitReady(t)
	}
	return brokers
}

func formatBroker(t T, id int, controller string, config KafkaConfig) *Kafka {
	t.Helper()
	classpath, dir := KafkaClasspath(t), TempDir(t)
	k := &Kafka{Listeners: map[string]string{}, dataDir: filepath.Join(dir, "data")}
	k.Server = Server{Addr: FreeAddr(t), name: "kafka", stop: syscall.SIGTERM, kill: syscall.SIGKILL}

	listeners, protocols := "PLAINTEXT://"+k.Addr, "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT"
	for name, protocol := range config.Listeners {
		k.Listeners[name] = FreeAddr(t)
		listeners += "," + name + "://" + k.Listeners[name]
		protocols += "," + name + ":" + protocol
	}
	file := writeFile(t, dir, "server.properties", propertiesText(Merge(Properties{
		"node.id":                        strconv.Itoa(id),
		"listeners":                      listeners + ",CONTROLLER://" + controller,
		"advertised.listeners":           listeners,
		"listener.security.protocol.map": protocols,
		"log.dirs":                       k.dataDir,
	}, config.Properties)))

	format := []string{"-cp", classpath, "kafka.tools.StorageTool", "format", "-t", "walpost-test-clusterAA", "-c", file}
	RunCommand(t, "kafka-storage format", java(nil, append(format, config.FormatArgs...)...))
	k.command = func() *exec.Cmd { return java(config.JVM, "-cp", classpath, "kafka.Kafka", file) }
	k.ready = func(T) error {
		if !strings.Contains(k.process.Log(), "Kafka Server started") {
			return errors.New("the broker has not started")
		}
		return nil
	}
	return k
}

var brokerSettings = Properties{
	"process.roles":                        "broker,controller",
	"controller.listener.names":            "CONTROLLER",
	"inter.broker.listener.name":           "PLAINTEXT",
	"offsets.topic.num.partitions":         "1",
	"transaction.state.log.num.partitions": "1",

	// Tests wait for these: a group's first members, compaction, and the return of a killed broker.
	"group.initial.rebalance.delay.ms": "0",
	"log.cleaner.backoff.ms":           "500",
	"broker.heartbeat.interval.ms":     "500",
}

// StartEmbeddedKafka starts franz-go's in-memory broker inside this process. It cannot be stopped or frozen.
func StartEmbeddedKafka(t T) *Kafka {
	t.Helper()
	addr := FreeAddr(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.AllowAutoTopicCreation(),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, addr) }))
	Check(t, "starting the embedded broker", err)
	t.Cleanup(cluster.Close)
	return &Kafka{Server: Server{Addr: addr}}
}

// Properties returns what a connector needs to reach the broker.
func (k *Kafka) Properties() Properties { return Properties{"bootstrap.servers": k.Addr} }

// Client returns a client that is closed when t ends.
func (k *Kafka) Client(t T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := k.dial(t, options...)
	t.Cleanup(client.Close)
	return client
}

// Admin returns an administrative client that is closed when t ends.
func (k *Kafka) Admin(t T) *kadm.Client {
	t.Helper()
	return kadm.NewClient(k.Client(t))
}

// CreateTopic creates a topic with the given settings.
func (k *Kafka) CreateTopic(t T, topic string, partitions int32, settings Properties) {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	client := k.dial(t)
	defer client.Close()
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	_, err := kadm.NewClient(client).CreateTopic(ctx, partitions, 1, configs, topic)
	Check(t, "creating topic "+topic, err)
}

// Topics returns the sorted names of the topics whose name contains part.
func (k *Kafka) Topics(t T, part string) []string {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	client := k.dial(t)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx)
	Check(t, "listing topics", err)
	return slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.Contains(name, part) })
}

// DeleteTopics deletes the topics whose name contains part.
func (k *Kafka) DeleteTopics(t T, part string) {
	t.Helper()
	ctx, cancel := step(t)
	defer cancel()
	client := k.dial(t)
	defer client.Close()
	_, err := kadm.NewClient(client).DeleteTopics(ctx, k.Topics(t, part)...)
	Check(t, "deleting topics", err)
}

func (k *Kafka) dial(t T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	// Tests ask for topics that are about to be created, so metadata must not be kept for long.
	defaults := []kgo.Opt{kgo.SeedBrokers(k.Addr), kgo.MetadataMinAge(50 * time.Millisecond)}
	client, err := kgo.NewClient(append(defaults, options...)...)
	Check(t, "making a Kafka client", err)
	return client
}
