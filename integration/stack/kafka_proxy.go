package stack

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaRequest is a client's request on its way to a broker.
type KafkaRequest struct {
	Key     kmsg.Key
	Version int16

	broker string
	frame  []byte
}

// Deliver hands the request to its broker over a connection of its own, and discards the answer.
func (r KafkaRequest) Deliver() error {
	const limit = 10 * time.Second
	conn, err := net.DialTimeout("tcp", r.broker, limit)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	if _, err := conn.Write(r.frame); err != nil {
		return err
	}
	_, err = readKafkaFrame(conn)
	return err
}

// Proxy starts a proxy before the broker. Clients stay on it, because it puts its own address in the broker's answers.
func (k *Kafka) Proxy(t T) *Proxy {
	t.Helper()
	return KafkaProxies(t, []*Kafka{k}, nil)[0]
}

// KafkaProxies is [Kafka.Proxy] for all the brokers of a cluster.
//
// If pass is not nil, it sees each request first, and holds up that connection for as long as it takes.
// If it returns false the request is dropped and the connection closed. The clients must not use TLS.
func KafkaProxies(t T, brokers []*Kafka, pass func(KafkaRequest) bool) []*Proxy {
	t.Helper()
	var (
		addrs         []string
		behind, front [][]byte
	)
	for i, k := range brokers {
		addrs = append(addrs, FreeAddr(t))
		behind, front = append(behind, kafkaEndpoint(t, k.Addr)), append(front, kafkaEndpoint(t, addrs[i]))
	}
	replies := relayFrames(func(answer []byte) []byte {
		for i := range behind {
			answer = bytes.ReplaceAll(answer, behind[i], front[i])
		}
		return answer
	})
	proxies := make([]*Proxy, len(brokers))
	for i, k := range brokers {
		requests := relay
		if pass != nil {
			requests = relayFrames(func(frame []byte) []byte {
				key, version := binary.BigEndian.Uint16(frame[4:]), binary.BigEndian.Uint16(frame[6:])
				if !pass(KafkaRequest{Key: kmsg.Key(key), Version: int16(version), broker: k.Addr, frame: frame}) {
					return nil
				}
				return frame
			})
		}
		proxies[i] = startProxy(t, addrs[i], k.Addr, requests, replies)
	}
	return proxies
}

// relayFrames returns a relay that passes on what edit makes of each frame, and ends when that is nil.
func relayFrames(edit func([]byte) []byte) func(io.Writer, io.Reader) {
	return func(to io.Writer, from io.Reader) {
		for {
			frame, err := readKafkaFrame(from)
			if err != nil {
				return
			}
			if frame = edit(frame); frame == nil {
				return
			}
			if _, err := to.Write(frame); err != nil {
				return
			}
		}
	}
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
