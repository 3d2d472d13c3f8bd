package stack

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
)

// Proxy stands between clients and a server on loopback, and breaks the link on demand.
type Proxy struct {
	Server // only the address: give it to the client in place of the server's

	target  string
	replies func(client io.Writer, server io.Reader)
	wg      sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	fault   fault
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
	return startProxy(t, FreeAddr(t), target, relay)
}

// Proxy starts a proxy before the broker. Clients stay on it, because it puts its own address in the broker's answers.
func (k *Kafka) Proxy(t T) *Proxy {
	t.Helper()
	addr := FreeAddr(t)
	broker, proxy := kafkaEndpoint(t, k.Addr), kafkaEndpoint(t, addr)
	return startProxy(t, addr, k.Addr, func(client io.Writer, server io.Reader) {
		for {
			answer, err := readKafkaFrame(server)
			if err != nil {
				return
			}
			if _, err := client.Write(bytes.ReplaceAll(answer, broker, proxy)); err != nil {
				return
			}
		}
	})
}

// kafkaEndpoint renders an address as every answer that names a broker does: the host, then the port in four bytes.
func kafkaEndpoint(t T, addr string) []byte {
	t.Helper()
	parsed, err := netip.ParseAddrPort(addr)
	Check(t, "reading a broker's address", err)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

func readKafkaFrame(r io.Reader) ([]byte, error) {
	var frame bytes.Buffer
	if _, err := io.CopyN(&frame, r, 4); err != nil {
		return nil, err
	}
	_, err := io.CopyN(&frame, r, int64(binary.BigEndian.Uint32(frame.Bytes())))
	return frame.Bytes(), err
}

func relay(to io.Writer, from io.Reader) {
	_, _ = io.Copy(to, from) // however it ends, the link is closed
}

func startProxy(t T, addr, target string, replies func(io.Writer, io.Reader)) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	Check(t, "starting a proxy", err)
	p := &Proxy{Server: Server{Addr: addr}, target: target, replies: replies, links: map[*link]bool{}}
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
		relay(requests, client)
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
	g.proxy.mu.Unlock()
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

func (p *Proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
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
func (p *Proxy) Blackhole() { p.set(holdingAll) }

// HoldReplies lets requests through but holds back the answers until Restore, so the client cannot know their outcome.
func (p *Proxy) HoldReplies() { p.set(holdingReplies) }

// Restore ends the fault, and delivers what was held back on connections that were not cut.
func (p *Proxy) Restore() { p.set(healthy) }
