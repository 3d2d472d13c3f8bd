package stack

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaEdit may change a request on its way to the broker. It returns a function that changes the reply, or nil.
type KafkaEdit func(kmsg.Request) func(kmsg.Response)

// EditingProxy is a [Kafka.Proxy] that gives edit the requests with these keys. It stands in for a broker with a
// policy, or for one that is starting. edit is called from several goroutines.
func (k *Kafka) EditingProxy(t T, edit KafkaEdit, keys ...kmsg.Key) *Proxy {
	t.Helper()
	const keyAt, versionAt, correlationAt, clientIDAt = 4, 6, 8, 12
	type exchange struct {
		link        *link
		correlation string
	}
	var replyEdits sync.Map // by exchange
	addr := FreeAddr(t)
	behind, front := kafkaEndpoint(t, k.Addr), kafkaEndpoint(t, addr)

	requests := func(broker io.Writer, client io.Reader) {
		relayFrames(func(frame []byte) []byte {
			key := kmsg.Key(binary.BigEndian.Uint16(frame[keyAt:]))
			if !slices.Contains(keys, key) {
				return frame
			}
			request := key.Request()
			request.SetVersion(int16(binary.BigEndian.Uint16(frame[versionAt:])))
			header := clientIDAt + 2 + int(binary.BigEndian.Uint16(frame[clientIDAt:])) + taggedFields(request.IsFlexible())
			if request.ReadFrom(frame[header:]) != nil {
				return nil
			}
			if editReply := edit(request); editReply != nil {
				id := exchange{broker.(gate).link, string(frame[correlationAt:clientIDAt])}
				replyEdits.Store(id, func(reply []byte) []byte { return editedReply(reply, request, editReply) })
			}
			return withLength(request.AppendTo(slices.Clone(frame[:header])))
		})(broker, client)
	}
	replies := func(client io.Writer, broker io.Reader) {
		relayFrames(func(frame []byte) []byte {
			frame = bytes.ReplaceAll(frame, behind, front)
			if editReply, ok := replyEdits.LoadAndDelete(exchange{client.(gate).link, string(frame[4:8])}); ok {
				return editReply.(func([]byte) []byte)(frame)
			}
			return frame
		})(client, broker)
	}
	return startProxy(t, addr, k.Addr, requests, replies)
}

func editedReply(frame []byte, request kmsg.Request, edit func(kmsg.Response)) []byte {
	response := request.ResponseKind()
	response.SetVersion(request.GetVersion())
	header := 8 + taggedFields(response.IsFlexible())
	if response.ReadFrom(frame[header:]) != nil {
		return nil
	}
	edit(response)
	return withLength(response.AppendTo(slices.Clone(frame[:header])))
}

// taggedFields is the size of a header's empty list of tagged fields.
func taggedFields(flexible bool) int {
	if flexible {
		return 1
	}
	return 0
}

func withLength(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
