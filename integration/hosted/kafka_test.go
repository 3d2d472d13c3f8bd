//go:build hosted

package hosted

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/walpost/walpost/integration/stack"
)

// listener stands in for a hosted cluster that demands a password or token.
type listener struct {
	*stack.Proxy

	mu     sync.Mutex
	secret string
	// perSecond, if not zero, limits the logins that are accepted in any second.
	perSecond int
	accepted  []time.Time
	refused   int
}

func behindListener(p *pipeline, perSecond int) *listener {
	l := &listener{secret: "first", perSecond: perSecond}
	l.Proxy = stack.SharedKafka(p).LoginProxy(p, l.judge)
	p.kafka = stack.Properties{
		"bootstrap.servers": l.Addr, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
		"sasl.username": "walpost", "sasl.password": l.secret,
	}
	return l
}

func (l *listener) judge(credentials string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent := slices.DeleteFunc(slices.Clone(l.accepted), func(at time.Time) bool { return time.Since(at) > time.Second })
	if !strings.Contains(credentials, l.secret) || l.perSecond > 0 && len(recent) >= l.perSecond {
		l.refused++
		return "Access denied"
	}
	l.accepted = append(l.accepted, time.Now())
	return ""
}

// demand changes the secret, and ends the connections that had logged in with the last.
func (l *listener) demand(secret string) {
	l.mu.Lock()
	l.secret = secret
	l.mu.Unlock()
	l.Cut()
}

func (l *listener) counts() (accepted, refused int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.accepted), l.refused
}

func TestAStartMakesFewLogins(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	l := behindListener(p, 0)
	counted := 0
	atMost := func(what string, most int) {
		t.Helper()
		accepted, _ := l.counts()
		t.Logf("%s: %d logins", what, accepted-counted)
		if accepted-counted > most {
			t.Errorf("%s has made %d logins, and may make %d", what, accepted-counted, most)
		}
		counted = accepted
	}
	p.start("check").AwaitExit(t, 0)
	atMost("check", 14)
	p.start("connect").AwaitLog(t, "msg=streaming")
	atMost("the connector", 14)
	p.insertArrives(p.start("sink"))
	atMost("the sink", 14)
}

func TestALimitOnTheRateOfLoginsIsRespected(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	l := behindListener(p, 4)
	run := p.start("run")
	p.insertArrives(run)
	if accepted, refused := l.counts(); refused > accepted {
		t.Errorf("%d logins were refused, for %d that were accepted", refused, accepted)
	}
}

func TestAWrongPasswordForKafkaIsAnErrorAtTheFirstLogin(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	l := behindListener(p, 0)
	l.demand("another")
	p.start("connect").AwaitExit(t, 1, "check the credentials")
	if _, refused := l.counts(); refused != 1 {
		t.Errorf("the wrong password was tried %d times", refused)
	}
}

func TestKafkaLoginsThatAreRefusedForAWhileAreRetried(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	l := behindListener(p, 0)
	run := p.start("run")
	p.insertArrives(run)
	l.demand("none for now")
	p.db.Exec(t, "UPDATE items SET name = 'changed'")
	run.AwaitLog(t, "SASL_AUTHENTICATION_FAILED")
	l.demand("first")
	p.insertArrives(run)
}

func TestKafkaCredentialsInAFileAreRenewed(t *testing.T) {
	t.Parallel()
	for mechanism, option := range map[string]string{"PLAIN": `username="walpost" password`, "OAUTHBEARER": "oauth.access.token"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, items)
			l := behindListener(p, 0)
			file := stack.WriteFile(t, "secrets.properties", "secret=first")
			p.kafka = stack.Properties{
				"bootstrap.servers": l.Addr, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism,
				"sasl.jaas.config": "LoginModule required " + option + `="${file:` + file + `:secret}";`,
			}
			run := p.start("run")
			p.insertArrives(run)
			stack.Check(t, "rotating the secret", os.WriteFile(file, []byte("secret=second"), 0o600))
			l.demand("second")
			p.insertArrives(run)
		})
	}
}

func TestABrokerWithoutTopicIDsIsNamed(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.MaxVersions(kversion.V2_7_0()))
	stack.Check(t, "starting a broker", err)
	t.Cleanup(cluster.Close)
	p := newPipeline(t, items)
	p.kafka["bootstrap.servers"] = cluster.ListenAddrs()[0]
	const advice = "upgrade to Kafka 2.8"
	check := p.start("check")
	check.Wait(t)
	if !strings.Contains(check.Log(), advice) {
		t.Errorf("check does not say %q", advice)
	}
	p.start("connect").AwaitLog(t, advice)
}

// A new broker creates its logs of groups and transactions when it is first asked for their coordinators.
func TestTheFirstCheckOnANewBrokerFindsNoError(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, items)
	p.kafka = stack.StartKafka(t, stack.KafkaConfig{}).Properties()
	p.start("check").AwaitExit(t, 0)
}
