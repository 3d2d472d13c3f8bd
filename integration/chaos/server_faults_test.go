//go:build chaos

package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// cluster is shared by the tests in turn. The one that harms it, and upgrades it, comes last.
var cluster stack.Shared[[]*stack.Kafka]

func brokersFor(t stack.T) []*stack.Kafka {
	if *given == "" {
		return cluster.Get(t, startCluster)
	}
	return audit.Map(strings.Split(*given, ","), func(addr string) *stack.Kafka { return &stack.Kafka{Server: stack.Server{Addr: addr}} })
}

// startCluster starts three small brokers, under transaction.version 1, that are quick to give up on each other.
func startCluster(t stack.T) []*stack.Kafka {
	return stack.StartKafkaCluster(t, 3, stack.KafkaConfig{
		FormatArgs: []string{"--feature", "transaction.version=1"},
		JVM:        []string{"-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"},
		Properties: stack.Properties{
			"initial.broker.registration.timeout.ms": "180000", "controller.quorum.fetch.timeout.ms": "3000",
			"broker.heartbeat.interval.ms": "1500", "broker.session.timeout.ms": "5000",
			"group.min.session.timeout.ms": "1000", "replica.fetch.backoff.ms": "200",
			"log.message.timestamp.type": "LogAppendTime", // so that the check of the slot need not trust the connector's
			"num.network.threads":        "1", "num.io.threads": "2",
			"log.cleaner.backoff.ms": "15000", "log.cleaner.dedupe.buffer.size": "4000000",
		},
	})
}

func addresses(brokers []*stack.Kafka) []string {
	return audit.Map(brokers, func(k *stack.Kafka) string { return k.Addr })
}

func seeds(brokers []*stack.Kafka) kgo.Opt { return kgo.SeedBrokers(addresses(brokers)...) }

func (s *system) postgresFaults() []fault {
	source := s.rig.DB.Server
	faults := []fault{
		{"source crashed", func(*rand.Rand) { source.Kill(s); source.Start(s) }},
		{"source restarted", func(*rand.Rand) { source.Restart(s) }},
	}
	if s.target != nil {
		faults = append(faults, fault{"target crashed", func(*rand.Rand) { s.target.Kill(s); s.target.Start(s) }})
	}
	return faults
}

func (s *system) brokerFaults() []fault {
	if *given != "" {
		return nil
	}
	admin := kadm.NewClient(s.rig.Kafka.Client(s.t, seeds(s.brokers)))
	coordinator := func() (found *stack.Kafka) {
		s.await("the transaction coordinator", func() bool {
			id := "walpost." + s.rig.DB.Name + "." + s.rig.DB.Name
			answer := admin.FindTxnCoordinators(s.ctx, id)[id]
			if answer.Err == nil && answer.NodeID > 0 {
				found = s.brokers[answer.NodeID-1]
			}
			return found != nil
		})
		return found
	}
	// The stream must go on without the broker, and the next may be lost only when this one has caught up.
	lose := func(broker *stack.Kafka) {
		broker.Kill(s)
		s.connectors.awaitProgress()
		broker.Start(s)
		s.awaitReplicas(admin)
	}
	return []fault{
		{"coordinator killed", func(*rand.Rand) { lose(coordinator()) }},
		{"coordinator frozen", func(*rand.Rand) {
			broker := coordinator()
			broker.Freeze(s)
			s.sleep(9 * time.Second) // It has been replaced by then, and wakes believing that it has not.
			broker.Thaw(s)
			s.awaitReplicas(admin)
		}},
		{"another broker killed", func(random *rand.Rand) {
			broker := s.brokers[(slices.Index(s.brokers, coordinator())+1+random.IntN(len(s.brokers)-1))%len(s.brokers)]
			lose(broker)
		}},
	}
}

// awaitReplicas waits until every replica is in sync, and then spreads the leaders again.
func (s *system) awaitReplicas(admin *kadm.Client) {
	s.await("every replica in sync", func() bool {
		s.sleep(500 * time.Millisecond)
		topics, err := admin.ListTopicsWithInternal(s.ctx)
		inSync := err == nil && topics.Error() == nil
		topics.EachPartition(func(p kadm.PartitionDetail) { inSync = inSync && len(p.ISR) == len(s.brokers) })
		return inSync
	})
	_, _ = admin.ElectLeaders(s.ctx, kadm.ElectPreferredReplica, nil) // Nothing depends on it.
}

// upgradeTransactions moves the running cluster from transaction.version 1 to 2. The version of EndTxn shows which
// protocol the connector speaks.
func (s *system) upgradeTransactions() {
	if *given != "" {
		return
	}
	const second = 5
	c, client := s.connectors, s.rig.Kafka.Client(s.t, seeds(s.brokers))
	s.together(func() {
		if version := c.endTxn.Load(); version >= second {
			s.Fatalf("the connector sent version %d of EndTxn under transaction.version 1", version)
		}
		s.await("the upgrade of transaction.version", func() bool { return upgrade(s.ctx, client) == nil })
		s.await("the second protocol", func() bool {
			c.leader.Load().restart()
			c.awaitProgress()
			return c.endTxn.Load() >= second
		})
	})
}

func upgrade(ctx context.Context, client *kgo.Client) error {
	request, update := kmsg.NewPtrUpdateFeaturesRequest(), kmsg.NewUpdateFeaturesRequestFeatureUpdate()
	update.Feature, update.MaxVersionLevel, update.UpgradeType = "transaction.version", 2, 1
	request.FeatureUpdates = append(request.FeatureUpdates, update)
	answer, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(answer.ErrorCode)
}
