package stack

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// LoginProxy is a [Kafka.Proxy] that demands a SASL login, as the listener of a hosted service does.
//
// judge gets the client's first message, which has the password or token under PLAIN and OAUTHBEARER.
// It returns the reason for a refusal, or "" to accept the login.
func (k *Kafka) LoginProxy(t T, judge func(credentials string) (refusal string)) *Proxy {
	t.Helper()
	addr := FreeAddr(t)
	behind, front := kafkaEndpoint(t, k.Addr), kafkaEndpoint(t, addr)
	replies := relayFrames(func(answer []byte) []byte { return bytes.ReplaceAll(answer, behind, front) })
	requests := func(broker io.Writer, client io.Reader) {
		if serveLogin(broker, client.(io.ReadWriter), judge) {
			relay(broker, client)
		}
	}
	return startProxy(t, addr, k.Addr, requests, replies)
}

// serveLogin answers a client's SASL requests in the broker's place, and reports whether the client has logged in.
func serveLogin(broker io.Writer, client io.ReadWriter, judge func(string) string) bool {
	const versionAt, correlationAt, clientIDAt = 6, 8, 12
	for {
		frame, err := readKafkaFrame(client)
		if err != nil {
			return false
		}
		version, correlation := int16(binary.BigEndian.Uint16(frame[versionAt:])), frame[correlationAt:clientIDAt]
		switch kmsg.Key(binary.BigEndian.Uint16(frame[4:])) {
		case kmsg.ApiVersions:
			_, _ = broker.Write(frame) // If the link is gone, so is the client.
		case kmsg.SASLHandshake:
			answerKafka(client, correlation, &kmsg.SASLHandshakeResponse{Version: version})
		case kmsg.SASLAuthenticate:
			request := kmsg.SASLAuthenticateRequest{Version: version}
			body := frame[clientIDAt+2+int(binary.BigEndian.Uint16(frame[clientIDAt:])):]
			if request.IsFlexible() {
				body = body[1:]
			}
			if request.ReadFrom(body) != nil {
				return false
			}
			response := &kmsg.SASLAuthenticateResponse{Version: version}
			if refusal := judge(string(request.SASLAuthBytes)); refusal != "" {
				response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, &refusal
			}
			answerKafka(client, correlation, response)
			return response.ErrorCode == 0
		default:
			return false
		}
	}
}

func answerKafka(client io.Writer, correlation []byte, response kmsg.Response) {
	frame := append(make([]byte, 4), correlation...)
	if response.IsFlexible() {
		frame = append(frame, 0) // no tagged fields
	}
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, _ = client.Write(frame) // The next read finds a link that is gone.
}
