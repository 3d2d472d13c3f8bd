package kafka

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/retry"
)

// account is what all the clients of this process that have the same cluster and credentials know together.
type account struct {
	key    string
	logins retry.Logins
	tokens tokenCache

	mu sync.Mutex
	// paced is set for a cluster that is known or suspected to limit the rate of logins.
	paced bool
	// nextDial is, by address, when the next paced connection may be opened.
	nextDial map[string]time.Time
}

// accounts has an *account by its key. [Connect] removes one whose credentials have never worked.
var accounts sync.Map

func accountFor(cfg config.Kafka) *account {
	login, o := cfg.SASL, &cfg.SASL.OAuth
	key := fmt.Sprintf("%q", []any{
		cfg.Brokers, login.Mechanism, login.User, string(login.Password), login.AWS,
		o.Endpoint, o.ClientID, string(o.ClientSecret), o.Scope, o.Audience,
		o.File, string(o.Token), o.Claims, o.Extensions,
	})
	fresh := &account{key: key, paced: login.Mechanism == config.MSKIAM, nextDial: map[string]time.Time{}}
	a, _ := accounts.LoadOrStore(key, fresh)
	return a.(*account)
}

const (
	// dialInterval keeps below the 4 logins a second that the smallest brokers of Amazon MSK allow with IAM.
	dialInterval = 275 * time.Millisecond
	// longestDialWait keeps a process with hundreds of clients from timing out in its own queue.
	longestDialWait = 3 * time.Second
)

// reserveDial returns how long a new connection to a broker should wait.
func (a *account) reserveDial(address string, now time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.paced {
		return 0
	}
	wait := min(max(a.nextDial[address].Sub(now), 0), longestDialWait)
	a.nextDial[address] = now.Add(wait + dialInterval)
	return wait
}

// refused notes that a broker has refused a login, and reports whether to try again without telling the caller.
func (a *account) refused(message string) bool {
	a.tokens.drop()
	a.mu.Lock()
	a.paced = true
	a.mu.Unlock()
	return a.logins.Refused(strings.Contains(strings.ToLower(message), tooManyLogins))
}

// tooManyLogins is in the refusal with which Amazon MSK limits the rate of logins.
const tooManyLogins = "too many connects"

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dialer paces the connections of dial, and watches their logins.
func (a *account) dialer(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := retry.Sleep(ctx, a.reserveDial(address, time.Now())); err != nil {
			return nil, err
		}
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &loginConn{Conn: conn, account: a, reader: bufio.NewReader(conn)}, nil
	}
}

// loginConn turns a refused login into a broken connection, while the refusal is worth a retry.
//
// franz-go opens connections whenever a request needs one. It fails that request if the login is refused,
// and retries it if the connection breaks. It has no option that changes this.
type loginConn struct {
	net.Conn
	account *account
	reader  *bufio.Reader

	// awaited is the empty response to the SaslAuthenticate request that is under way, or nil.
	awaited  *kmsg.SASLAuthenticateResponse
	loggedIn bool
}

// Write follows the login by the requests, each of which franz-go writes whole.
func (c *loginConn) Write(request []byte) (int, error) {
	const keyAt, versionAt, headerEnd = 4, 6, 8
	if !c.loggedIn && len(request) >= headerEnd {
		switch kmsg.Key(binary.BigEndian.Uint16(request[keyAt:])) {
		case kmsg.ApiVersions, kmsg.SASLHandshake:
		case kmsg.SASLAuthenticate:
			c.awaited = &kmsg.SASLAuthenticateResponse{Version: int16(binary.BigEndian.Uint16(request[versionAt:]))}
		default:
			c.loggedIn = true
			c.account.logins.Accepted()
		}
	}
	return c.Conn.Write(request)
}

func (c *loginConn) Read(p []byte) (int, error) {
	if response := c.awaited; response != nil {
		c.awaited = nil
		if c.peek(response) && response.ErrorCode == kerr.SaslAuthenticationFailed.Code {
			message := kerr.SaslAuthenticationFailed.Description
			if response.ErrorMessage != nil {
				message = *response.ErrorMessage
			}
			if c.account.refused(message) {
				return 0, &loginRetryError{message}
			}
		}
	}
	return c.reader.Read(p)
}

// peek decodes the next response and leaves it unread. It reports false for one that is too long to be a refusal.
func (c *loginConn) peek(response kmsg.Response) bool {
	const sizeLength, correlationLength = 4, 4
	size, err := c.reader.Peek(sizeLength)
	if err != nil {
		return false
	}
	frame, err := c.reader.Peek(sizeLength + int(binary.BigEndian.Uint32(size)))
	body := sizeLength + correlationLength
	if response.IsFlexible() {
		body++ // The header has no tagged fields.
	}
	return err == nil && len(frame) > body && response.ReadFrom(frame[body:]) == nil
}

// loginRetryError is a refused login that franz-go takes for a transient network error.
type loginRetryError struct{ message string }

func (e *loginRetryError) Error() string { return "the broker has refused a login: " + e.message }

func (*loginRetryError) Temporary() bool { return true }

func isLoginRetry(err error) bool {
	_, is := errors.AsType[*loginRetryError](err)
	return is
}
