package stack

import (
	"io"
	"net"
	"sync"
	"time"
)

// Proxy stands between clients and a server on loopback, and breaks the link on demand.
type Proxy struct {
	Server // only the address: give it to the client in place of the server's

	target            string
	requests, replies func(to io.Writer, from io.Reader)
	wg                sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	fault   fault
	delay   time.Duration
	links   map[*link]bool
}

type fault int

const (
	healthy fault = iota
	refusing
	holdingAll
	holdingReplies
)

// link is one client's connection and the one made to the server for it.
type link struct{ client, server net.Conn }

// NewProxy starts a proxy before the server at target, and closes it when t ends.
func NewProxy(t T, target string) *Proxy {
	t.Helper()
	return startProxy(t, FreeAddr(t), target, relay, relay)
}

func relay(to io.Writer, from io.Reader) {
	_, _ = io.Copy(to, from) // however it ends, the link is closed
}

func startProxy(t T, addr, target string, requests, replies func(io.Writer, io.Reader)) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	Check(t, "starting a proxy", err)
	p := &Proxy{Server: Server{Addr: addr}, target: target, requests: requests, replies: replies, links: map[*link]bool{}}
	p.changed.L = &p.mu
	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Refuse()
		p.wg.Wait()
	})
	return p
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	l := &link{client, server}
	if !p.admit(l) {
		return
	}
	requests, replies := gate{p, l, server, false}, gate{p, l, client, true}
	p.wg.Go(func() {
		p.requests(requests, client)
		requests.hangUp()
	})
	p.replies(replies, server)
	replies.hangUp()
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault != refusing {
		p.links[l] = true
	}
	return p.links[l]
}

// gate is one direction of a link. It lets nothing through while that direction is held, not even a hang-up.
type gate struct {
	proxy   *Proxy
	link    *link
	to      net.Conn
	isReply bool
}

func (g gate) Write(data []byte) (int, error) {
	g.proxy.mu.Lock()
	g.awaitOpen()
	delay := g.proxy.delay
	g.proxy.mu.Unlock()
	time.Sleep(delay)
	return g.to.Write(data)
}

func (g gate) hangUp() {
	g.proxy.mu.Lock()
	defer g.proxy.mu.Unlock()
	g.awaitOpen()
	g.proxy.closeLink(g.link)
}

func (g gate) awaitOpen() {
	for p := g.proxy; p.links[g.link] && (p.fault == holdingAll || (p.fault == holdingReplies && g.isReply)); {
		p.changed.Wait()
	}
}

func (p *Proxy) closeLink(l *link) {
	l.client.Close()
	l.server.Close()
	delete(p.links, l)
	p.changed.Broadcast()
}

func (p *Proxy) set(f fault, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault, p.delay = f, delay
	p.changed.Broadcast()
}

// Cut closes every open connection; whatever was held back is lost. New connections fare as before.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		p.closeLink(l)
	}
}

// Refuse closes every open connection, and each new one at once, until Restore.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = refusing
	for l := range p.links {
		p.closeLink(l)
	}
}

// Blackhole holds back all traffic until Restore. Neither side learns of it, even if the other hangs up.
func (p *Proxy) Blackhole() { p.set(holdingAll, 0) }

// HoldReplies lets requests through but holds back the answers until Restore, so the client cannot know their outcome.
func (p *Proxy) HoldReplies() { p.set(holdingReplies, 0) }

// Strand hangs up on the server and tells the client nothing until Restore, as when a server gives up on a client
// that it cannot reach.
func (p *Proxy) Strand() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = holdingAll
	for l := range p.links {
		l.server.Close()
	}
}

// Slow delays every piece of traffic, in each direction, until Restore.
func (p *Proxy) Slow(delay time.Duration) { p.set(healthy, delay) }

// Restore ends the fault, and delivers what was held back on connections that were not cut.
func (p *Proxy) Restore() { p.set(healthy, 0) }
