//go:build topics

package topics

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/audit"
	"github.com/walpost/walpost/integration/stack"
)

// withPolicy returns the address of a broker that gives no topic a setting that refuses is true of.
func withPolicy(t *testing.T, refuses func(name, value string) bool) string {
	return stack.SharedKafka(t).EditingProxy(t, func(request kmsg.Request) func(kmsg.Response) {
		refused := map[string]bool{}
		judge := func(validateOnly *bool, topic, name string, value *string) {
			if refuses(name, *value) {
				refused[topic], *validateOnly = true, true
			}
		}
		switch request := request.(type) {
		case *kmsg.CreateTopicsRequest:
			for _, topic := range request.Topics {
				for _, setting := range topic.Configs {
					judge(&request.ValidateOnly, topic.Topic, setting.Name, setting.Value)
				}
			}
		case *kmsg.IncrementalAlterConfigsRequest:
			for _, topic := range request.Resources {
				for _, setting := range topic.Configs {
					judge(&request.ValidateOnly, topic.ResourceName, setting.Name, setting.Value)
				}
			}
		}
		return func(response kmsg.Response) { reportViolations(response, refused) }
	}, kmsg.CreateTopics, kmsg.IncrementalAlterConfigs).Addr
}

func reportViolations(response kmsg.Response, refused map[string]bool) {
	report := func(topic string, code *int16, message **string) {
		if refused[topic] && *code == 0 {
			*code, *message = kerr.PolicyViolation.Code, new("the plan forbids a setting")
		}
	}
	switch response := response.(type) {
	case *kmsg.CreateTopicsResponse:
		for i, topic := range response.Topics {
			report(topic.Topic, &response.Topics[i].ErrorCode, &response.Topics[i].ErrorMessage)
		}
	case *kmsg.IncrementalAlterConfigsResponse:
		for i, topic := range response.Resources {
			report(topic.ResourceName, &response.Resources[i].ErrorCode, &response.Resources[i].ErrorMessage)
		}
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text) // Any other value counts as zero.
	return n
}

func TestTopicsAreCreatedWithoutTheTuningThatAPolicyRefuses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refuses        func(name, value string) bool
		segment, limit string
	}{
		"small segments and large records": {func(name, value string) bool {
			return name == "segment.bytes" && number(value) < 50<<20 || name == "max.message.bytes" && number(value) > 2097164
		}, "52428800", "2097152"},
		"all but the policy": {func(name, _ string) bool { return name != "cleanup.policy" }, "1073741824", "1048588"},
	} {
		t.Run(name, func(t *testing.T) {
			broker := properties{"bootstrap.servers": withPolicy(t, c.refuses)}
			r := audit.New(t, table("t", 3), broker, properties{"errors.tolerance": "all"})
			dead := r.DB.Name + "-dead"
			r.Properties["errors.deadletterqueue.topic.name"] = dead
			r.Exits(r.Command("check"), 0)
			r.Start()
			r.Mirrors("t")
			r.Exec("INSERT INTO t VALUES (4, " + randomText(3) + ")")
			r.Await("a dead letter", func() bool { return len(r.Records(dead)) > 0 })
			_, data := r.TopicSettings(r.Topic("t"))
			_, offsets := r.TopicSettings(offsetsTopic(r))
			r.Equal("the settings",
				[]string{data["cleanup.policy"], data["max.message.bytes"], offsets["cleanup.policy"], offsets["segment.bytes"]},
				[]string{"compact", c.limit, "compact", c.segment})

			file := stack.WriteFile(t, "worker.properties", "bootstrap.servers="+broker["bootstrap.servers"]+
				"\ngroup.id="+r.DB.Name+"\nlisteners=HTTP://"+stack.FreeAddr(t)+"\n")
			r.Spawn("worker", file).AwaitLog(t, "serving the API")
		})
	}
}

func TestSettingThatTheUserAskedForIsNeverLeftOut(t *testing.T) {
	broker := withPolicy(t, func(name, _ string) bool { return strings.HasPrefix(name, "segment.") })
	r := audit.New(t, table("t", 3),
		properties{"bootstrap.servers": broker, "topic.creation.default.segment.ms": "600000"})
	r.Launch()
	r.Fails("the plan forbids a setting", "topic.creation.*")
	delete(r.Properties, "topic.creation.default.segment.ms")
	r.Start()
	r.Mirrors("t")
}

// forgetful returns the address of a broker that calls a topic unknown in its nth Metadata reply about the topic,
// as a broker that is starting may.
func forgetful(r *audit.Rig, topic string, nth int64) (addr string, lied *atomic.Bool) {
	var replies atomic.Int64
	lied = &atomic.Bool{}
	return r.Kafka.EditingProxy(r, func(kmsg.Request) func(kmsg.Response) {
		return func(response kmsg.Response) {
			topics := response.(*kmsg.MetadataResponse).Topics
			for i := range topics {
				if topics[i].Topic != nil && *topics[i].Topic == topic && replies.Add(1) == nth {
					topics[i].ErrorCode, topics[i].Partitions = kerr.UnknownTopicOrPartition.Code, nil
					lied.Store(true)
				}
			}
		}
	}, kmsg.Metadata).Addr, lied
}

func TestNoSingleReplyThatCallsATopicUnknownIsBelieved(t *testing.T) {
	r := audit.New(t, table("t", 5))
	r.Start()
	events := len(r.Settled("t"))
	for _, topic := range []string{offsetsTopic(r), r.Topic("t")} {
		for nth := range int64(4) {
			r.Stop()
			addr, lied := forgetful(r, topic, nth+1)
			r.Properties["bootstrap.servers"] = addr
			r.Start()
			r.Exec("UPDATE t SET v = v || '.' WHERE id = 1")
			events++
			r.Await("the false reply", lied.Load)
			r.Equal("the events", len(r.Mirrors("t")), events)
		}
	}
}

func TestDebeziumsOffsetIsNotTakenForAbsentAfterOneFalseReply(t *testing.T) {
	r := audit.New(t, table("t", 5))
	name, topic := r.DB.Name, r.DB.Name+"-connect-offsets"
	r.Exec("CREATE PUBLICATION " + name + " FOR ALL TABLES")
	lsn := stack.Value[string](t, r.DB,
		"SELECT (lsn - '0/0')::text FROM pg_create_logical_replication_slot($1, 'pgoutput')", name)
	r.Kafka.CreateTopic(t, topic, 1, properties{"cleanup.policy": "compact"})
	produce(r, topic, `["`+name+`",{"server":"`+name+`"}]`,
		`{"lsn_proc":`+lsn+`,"messageType":"COMMIT","lsn_commit":`+lsn+`,"lsn":`+lsn+`,"txId":1,"ts_usec":1}`, time.Now())
	addr, lied := forgetful(r, topic, 1)
	r.Properties["bootstrap.servers"], r.Properties["offset.storage.topic"] = addr, topic
	r.Exec("INSERT INTO t VALUES (6)")
	r.Start()
	r.Equal("the false reply", lied.Load(), true)
	r.Expect("t", `c {"id":6,"v":null}`)
}
