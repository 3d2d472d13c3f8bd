package transform

import "slices"

// Past these limits [Plans] starts afresh, so that a table whose every row has another topic or JSON shape
// costs time and not memory.
const (
	maxPlans       = 4096
	maxAnswerBytes = 1 << 20
)

// Plans holds what has been compiled for the records that come to a chain alike: of one table, say, and not tombstones.
type Plans[P any] struct {
	Chain *Chain
	// Start returns the record as it comes to the chain.
	Start func() *Record

	root         fork[P]
	answer       []byte
	plans, bytes int
}

// fork is a question and where each answer leads, or else a plan.
type fork[P any] struct {
	ask  question
	next map[string]*fork[P]
	plan *P
}

// Find returns the plan for the record at hand, or nil if it is the first of its kind. It does not allocate.
func (p *Plans[P]) Find() (*P, error) {
	f := &p.root
	for f.ask != nil {
		var err error
		if p.answer, err = f.ask(p.answer[:0]); err != nil {
			return nil, err
		}
		if f = f.next[string(p.answer)]; f == nil {
			return nil, nil
		}
	}
	return f.plan, nil
}

// Learn runs the chain for the record at hand, and keeps what compile makes of the result. Compile may ask more.
func (p *Plans[P]) Learn(compile func(*Record) (*P, error)) (*P, error) {
	var asked interview
	r := p.Start()
	if err := p.Chain.run(r, &asked); err != nil {
		return nil, err
	}
	plan, err := compile(r)
	if r.err != nil {
		return nil, r.err
	} else if err != nil {
		return nil, err
	}

	if p.plans++; p.plans > maxPlans || p.bytes > maxAnswerBytes {
		p.root, p.answer, p.plans, p.bytes = fork[P]{}, nil, 1, 0
	}
	// The same answers lead the chain to the same questions, so a fork that is there already asks the right one.
	f := &p.root
	for _, exchange := range asked {
		if f.ask == nil {
			f.ask, f.next = exchange.ask, map[string]*fork[P]{}
		}
		if f.next[exchange.answer] == nil {
			f.next[exchange.answer] = &fork[P]{}
			p.bytes += len(exchange.answer)
		}
		f = f.next[exchange.answer]
	}
	f.plan = plan
	return plan, nil
}

// interview is the oracle that asks the record at hand, and takes notes.
type interview []exchange

type exchange struct {
	ask    question
	answer string
}

func (i *interview) what(ask question) (string, error) {
	answer, err := ask(nil)
	*i = append(*i, exchange{ask, string(answer)})
	return string(answer), err
}

func (i *interview) whether(ask question) (bool, error) {
	answer, err := i.what(ask)
	return answer == "\x01", err
}

// Outcome is one thing that may become of a record.
type Outcome struct {
	*Record
	Err error
	// Guessed is set if the chain went by a value that only a real record has. Little can be said of such an outcome.
	Guessed bool
}

// Explore needs no record: it answers each question both ways, and returns all that can come of that.
func (p *Plans[P]) Explore() []Outcome {
	const maxOutcomes = 256
	var outcomes []Outcome
	for g := (guesser{}); ; {
		r := p.Start()
		err := p.Chain.run(r, &g)
		if g.guessed = g.guessed || len(outcomes) == maxOutcomes; g.guessed {
			err = nil
		}
		outcomes = append(outcomes, Outcome{r, err, g.guessed})
		if !g.advance() || len(outcomes) > maxOutcomes {
			return outcomes
		}
	}
}

// guesser is the oracle that follows a script, and says no beyond its end.
type guesser struct {
	script  []bool
	asked   int
	guessed bool
}

func (g *guesser) what(question) (string, error) { //nolint:unparam // It is an oracle.
	g.guessed = true
	return "", nil
}

func (g *guesser) whether(question) (bool, error) { //nolint:unparam // It is an oracle.
	if g.asked++; g.asked > len(g.script) {
		g.script = append(g.script, false)
	}
	return g.script[g.asked-1], nil
}

// advance turns the last no into a yes, and reports whether there was one.
func (g *guesser) advance() bool {
	for i, yes := range slices.Backward(g.script) {
		if !yes {
			*g = guesser{script: append(g.script[:i], true)}
			return true
		}
	}
	return false
}
