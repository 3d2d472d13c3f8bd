//go:build chaos

package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/failpoint"
)

// service is the two copies of the connector, or of one sink.
type service struct {
	*system
	name, command string
	// db is the database that it reads or writes.
	db     *session
	copies [2]*instance
	// points is the folder in which failpoints are armed.
	points string

	// leader is the copy that last wrote to Kafka, and endTxn the version of the last request to commit.
	leader atomic.Pointer[instance]
	endTxn atomic.Int32
	// trap, if set, decides the fate of the copies' requests to Kafka.
	trap atomic.Pointer[func(stack.KafkaRequest) bool]
}

// instance is one copy: a process that is started again whenever it ends, with links of its own to PostgreSQL and to each broker.
type instance struct {
	service    *service
	name, file string
	postgres   *stack.Proxy
	kafka      []*stack.Proxy

	mu      sync.Mutex
	process *stack.Process // nil once it is being ended on purpose
	all     []*stack.Process
}

func (s *system) newService(name, command string, db *stack.Database, file func(postgres, kafka string) string) *service {
	v := &service{system: s, name: name, command: command, db: newSession(s.t, db), points: stack.TempDir(s.t)}
	for i := range v.copies {
		c := &instance{service: v, name: fmt.Sprintf("%s-%d", name, i+1), postgres: stack.NewProxy(s.t, db.Server.Addr)}
		c.kafka = stack.KafkaProxies(s.t, s.brokers, c.pass)
		var bootstrap []string
		for _, proxy := range c.kafka {
			bootstrap = append(bootstrap, proxy.Addr)
		}
		c.file = file(c.postgres.Addr, strings.Join(bootstrap, ","))
		v.copies[i] = c
	}
	return v
}

func (c *instance) pass(request stack.KafkaRequest) bool {
	if request.Key == kmsg.Produce {
		c.service.leader.Store(c)
	}
	if request.Key == kmsg.EndTxn {
		c.service.endTxn.Store(int32(request.Version))
	}
	trap := c.service.trap.Load()
	return trap == nil || (*trap)(request)
}

// awaitProgress returns once a change that is made now has come through the service.
func (v *service) awaitProgress() {
	n := v.pulse()
	v.await("progress of the "+v.name, func() bool { return v.delivered(n) })
}

func (v *service) delivered(pulse int64) bool {
	if v == v.connectors {
		return v.topics.pulse.Load() >= pulse
	}
	v.sleep(50 * time.Millisecond) // A query costs more than a look.
	n, err := v.db.number(v.ctx, "SELECT min(n) FROM pulse HAVING count(*) = $1", pulseRows)
	return err == nil && n >= pulse
}

func (v *service) arm(point failpoint.Point) {
	stack.Check(v, "arming a failpoint", os.WriteFile(filepath.Join(v.points, string(point)), nil, 0o600))
}

// awaitHeld returns the copy that has stopped at an armed point. Another fault may undo what provoke did to bring
// that about, so it is called again now and then.
func (v *service) awaitHeld(point failpoint.Point, provoke func()) (held *instance) {
	var provoked time.Time
	v.await(fmt.Sprintf("the %s at %s", v.name, point), func() bool {
		for _, c := range v.copies {
			if p := c.current(); p != nil {
				if _, err := os.Stat(filepath.Join(v.points, string(point)+"."+strconv.Itoa(p.Pid()))); err == nil {
					held = c
					return true
				}
			}
		}
		if provoke != nil && time.Since(provoked) > 10*time.Second {
			provoke()
			provoked = time.Now()
		}
		return false
	})
	return held
}

// letGo ends the wait of a process at a point.
func (v *service) letGo(p *stack.Process) {
	held, _ := filepath.Glob(filepath.Join(v.points, "*."+strconv.Itoa(p.Pid()))) // the pattern is sound
	for _, path := range held {
		stack.Check(v, "letting go of a failpoint", os.Remove(path))
	}
}

// start starts the process, and watches over it.
func (c *instance) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.launch()
}

func (c *instance) launch() {
	v := c.service
	p := stack.StartBinary(v, v.binary, []string{failpoint.Env + "=" + v.points, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, v.command, c.file)
	c.process, c.all = p, append(c.all, p)
	v.background.Go(func() {
		select {
		case <-p.Done():
			c.ended(p)
		case <-v.ctx.Done():
			p.Kill(v)
		}
	})
}

var working = regexp.MustCompile(`msg=(streaming|retrying|"waiting as a standby|"sink started|"created slot)`)

// ended allows a process to end by itself only as the manual does: before it has reached its servers, which may say
// that they are away in many words. If it fails like that for good, the pipeline stands still.
func (c *instance) ended(p *stack.Process) {
	v := c.service
	log, status := p.Log(), p.Wait(v)
	switch _, race, raced := strings.Cut(log, "DATA RACE"); {
	case raced:
		v.Fatalf("%s has a data race:%s", c.name, race)
	case c.current() != p:
		return
	case status != 1 || working.MatchString(log) || strings.Contains(log, "without a gap"):
		v.Fatalf("%s ended by itself with status %d:\n%s", c.name, status, lastLines(log, 30))
	}
	v.Logf("%s could not start: %.200s", c.name, lastLines(log, 1))
	v.sleep(300 * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == p {
		c.launch()
	}
}

func (c *instance) current() *stack.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.process
}

// take returns the process, whose end is then no surprise.
func (c *instance) take() *stack.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.process
	c.process = nil
	return p
}

// crash kills the process and starts another.
func (c *instance) crash() {
	p := c.take()
	p.Kill(c.service)
	c.service.letGo(p)
	c.start()
}

// restart is like crash with SIGTERM, on which a process that is at work must end well.
func (c *instance) restart() {
	c.stop()
	c.start()
}

func (c *instance) stop() {
	c.service.await(c.name+" at work", func() bool { return working.MatchString(c.current().Log()) })
	p := c.take()
	p.Signal(c.service, syscall.SIGTERM)
	c.service.await("the end of "+c.name+" after SIGTERM", p.Exited)
	if status := p.Wait(c.service); status != 0 {
		c.service.Fatalf("%s ended with status %d after SIGTERM:\n%s", c.name, status, lastLines(p.Log(), 30))
	}
}

// suspend freezes the process. When it wakes it has a moment to do harm before it learns what became of its links.
func (c *instance) suspend() (wake func()) {
	p := c.current()
	p.Freeze(c.service)
	return func() {
		c.service.letGo(p)
		p.Thaw(c.service)
		c.service.sleep(300 * time.Millisecond)
		c.postgres.Restore()
	}
}

func (c *instance) log() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var log strings.Builder
	for _, p := range c.all {
		fmt.Fprintf(&log, "(process %d)\n%s", p.Pid(), p.Log())
	}
	return log.String()
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
