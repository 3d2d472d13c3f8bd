//go:build chaos

package chaos

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/walpost/walpost/integration/stack"
)

func (s *system) linkFaults() []fault {
	var faults []fault
	for _, v := range s.everyService() {
		faults = slices.Concat(faults,
			v.spells(v.name+" to PostgreSQL", func(c *instance) []*stack.Proxy { return []*stack.Proxy{c.postgres} }),
			v.spells(v.name+" to Kafka", func(c *instance) []*stack.Proxy { return c.kafka }))
	}
	return faults
}

// spells break some links of a copy for a moment.
func (v *service) spells(name string, links func(*instance) []*stack.Proxy) []fault {
	spell := func(how string, begin, end func(*stack.Proxy)) fault {
		return fault{name + " " + how, func(random *rand.Rand) {
			proxies := links(v.victim(random))
			for _, p := range proxies {
				begin(p)
			}
			v.sleep(between(random, 200*time.Millisecond, time.Second))
			for _, p := range proxies {
				end(p)
			}
			v.awaitProgress()
		}}
	}
	return []fault{
		spell("cut", (*stack.Proxy).Refuse, (*stack.Proxy).Restore),
		spell("black-holed", (*stack.Proxy).Blackhole, (*stack.Proxy).Restore),
		spell("slowed", func(p *stack.Proxy) { p.Slow(100 * time.Millisecond) }, (*stack.Proxy).Restore),
		spell("cut with replies outstanding", (*stack.Proxy).HoldReplies, func(p *stack.Proxy) { p.Cut(); p.Restore() }),
	}
}
