//go:build chaos

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/walpost/walpost/integration/stack"
)

// operator makes mistakes with what walpost has stored, one at a time. After each, the copies must come right unaided.
type operator struct{ *system }

// operatorLanes returns the operator's lane, and beside it the faults that may strike at any moment.
func (s *system) operatorLanes(only *regexp.Regexp) []*lane {
	o := operator{s}
	const rest = 8 * time.Second // so that a mistake is mended now and then without a crash
	lanes := []*lane{
		{name: "operator", faults: o.mistakes(), recovered: s.awaitStock, stopsAll: true},
		{name: "connector", faults: s.connectors.commonFaults(), recovered: s.connectors.awaitProgress, rest: rest},
		{name: "postgres", faults: s.postgresFaults(), recovered: s.connectors.awaitProgress, rest: time.Minute},
	}
	for _, name := range s.sinks {
		sink := s.services[name]
		lanes = append(lanes, &lane{name: name, faults: sink.commonFaults(), recovered: sink.awaitProgress, rest: rest})
	}
	return s.choose(lanes, only)
}

// mistake is the preparation of some harm, which returns the harm itself.
type mistake struct {
	name    string
	prepare func() (harm func())
}

func (o operator) mistakes() []fault {
	prefix := o.rig.DB.Name
	stock, control, offsets := o.rig.Topic("stock"), "__walpost-control."+prefix, "__walpost-offsets."+prefix
	simple := func(name string, harm func(topic string), topic string) mistake {
		return mistake{name, func() func() { return func() { harm(topic) } }}
	}
	mistakes := []mistake{
		simple("a data topic deleted", o.deleteTopic, stock),
		simple("a data topic made anew", o.replaceTopic, stock),
		simple("a data topic trimmed", o.trim, stock),
		simple("a data topic given more partitions", o.addPartition, stock),
		simple("the control topic deleted", o.deleteTopic, control),
		simple("the control topic trimmed", o.trim, control),
		simple("the control topic given more partitions", o.addPartition, control),
		simple("the offsets topic deleted", o.deleteTopic, offsets),
		simple("the offsets topic given more partitions", o.addPartition, offsets),
		simple("the transaction topic deleted", o.deleteTopic, prefix+".transaction"),
		simple("the request topic deleted", o.deleteTopic, "__walpost-requests."+prefix),
		{"Kafka restored", o.backUpKafka},
		{"the targets restored", o.backUpTargets},
		simple("a target table dropped", o.inTargets, "DROP TABLE IF EXISTS spare"),
		simple("the sinks' schema dropped", o.inTargets, "DROP SCHEMA IF EXISTS walpost CASCADE"),
	}
	var faults []fault
	for _, m := range mistakes {
		faults = append(faults,
			fault{m.name + " while walpost runs", func(random *rand.Rand) { o.whileRunning(m, random) }},
			fault{m.name + " while walpost is stopped", func(random *rand.Rand) { o.whileStopped(m, random) }})
	}
	return append(faults, fault{"teardown with topics, and a new start", func(random *rand.Rand) {
		o.whileStopped(mistake{prepare: func() func() { return o.tearDown }}, random)
	}})
}

func (o operator) whileRunning(m mistake, random *rand.Rand) {
	harm := m.prepare()
	o.changeStock(random)
	dwell(random)
	harm()
	o.watch()
	if random.IntN(2) == 0 { // Otherwise the table stays quiet, and no failed write gives the harm away.
		o.changeStock(random)
	}
}

// whileStopped stops the sinks first, so that the harm takes changes which they have not read.
func (o operator) whileStopped(m mistake, random *rand.Rand) {
	harm := m.prepare()
	o.maintenance.Lock()
	defer o.maintenance.Unlock()
	for _, c := range o.copies()[len(o.connectors.copies):] {
		c.stop()
	}
	o.changeStock(random)
	o.connectors.awaitProgress()
	for _, c := range o.connectors.copies {
		c.stop()
	}
	harm()
	o.watch()
	o.changeStock(random)
	for _, c := range o.copies() {
		c.start()
	}
}

// persist repeats an action that another lane's fault may thwart.
func (s *system) persist(what string, action func(context.Context) error) {
	for begun := time.Now(); ; s.sleep(200 * time.Millisecond) {
		err := action(s.ctx)
		if err == nil {
			return
		} else if time.Since(begun) > patience {
			s.Fatalf("%s: %v", what, err)
		}
	}
}

// administer repeats an action on Kafka, each time with a new client: an old one may know a topic that is gone.
func (o operator) administer(what string, action func(context.Context, *kadm.Client) error) {
	o.persist(what, func(ctx context.Context) error {
		client := o.rig.Kafka.Client(o)
		defer client.Close()
		return action(ctx, kadm.NewClient(client))
	})
}

func (o operator) deleteTopic(topic string) {
	o.administer("deleting "+topic, func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	})
}

// replaceTopic may lose the race against the connector, which creates the topic too.
func (o operator) replaceTopic(topic string) {
	o.deleteTopic(topic)
	o.administer("creating "+topic, func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, 2, 1, map[string]*string{"cleanup.policy": new("compact")}, topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
}

// trim deletes all records of a compacted topic, as a retention that was set by mistake would.
func (o operator) trim(topic string) {
	setPolicy := func(ctx context.Context, admin *kadm.Client, policy string) error {
		_, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "cleanup.policy", Value: &policy}}, topic)
		return err
	}
	o.administer("trimming "+topic, func(ctx context.Context, admin *kadm.Client) error {
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err = errors.Join(err, ends.Error(), setPolicy(ctx, admin, "compact,delete")); err != nil {
			return err
		}
		deleted, err := admin.DeleteRecords(ctx, ends.Offsets())
		if err = errors.Join(err, deleted.Error()); err != nil {
			return err
		}
		return setPolicy(ctx, admin, "compact")
	})
}

func (o operator) addPartition(topic string) {
	o.administer("adding a partition to "+topic, func(ctx context.Context, admin *kadm.Client) error {
		added, err := admin.CreatePartitions(ctx, 1, topic)
		return errors.Join(err, added.Error())
	})
}

func (o operator) backUpKafka() func() {
	restore := o.rig.Kafka.Backup(o.t)
	return func() { restore(o) }
}

// backUpTargets dumps each target with the sink's own tables. The restore is one transaction, and ends no connection.
func (o operator) backUpTargets() func() {
	run := func(program string, args ...string) {
		o.persist(program, func(ctx context.Context) error {
			output, err := exec.CommandContext(ctx, filepath.Join(stack.PostgresPrograms(o), program), args...).CombinedOutput()
			if err != nil {
				return errors.Join(err, errors.New(string(output)))
			}
			return nil
		})
	}
	dumps := map[string]string{}
	for _, name := range o.sinks {
		url := o.services[name].db.db.URL()
		dumps[url] = filepath.Join(stack.TempDir(o.t), "dump")
		run("pg_dump", "--format=custom", "--exclude-schema=witness", "--file="+dumps[url], url)
	}
	return func() {
		for url, dump := range dumps {
			run("pg_restore", "--clean", "--if-exists", "--single-transaction", "--dbname="+url, dump)
		}
	}
}

func (o operator) inTargets(sql string) {
	for _, name := range o.sinks {
		o.persist(sql, func(ctx context.Context) error { return o.services[name].db.exec(ctx, sql) })
	}
}

func (o operator) tearDown() {
	command := stack.StartBinary(o, o.binary, nil, "teardown", o.connectors.copies[0].file, "--topics", "--yes")
	command.AwaitExit(o, 0)
}
