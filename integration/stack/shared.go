package stack

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
)

// The variables that name servers and a binary to share; see the package comment.
const (
	EnvPostgres = "WALPOST_TEST_POSTGRES"
	EnvKafka    = "WALPOST_TEST_KAFKA"
	EnvConnect  = "WALPOST_TEST_CONNECT"
	EnvBinary   = "WALPOST_TEST_BINARY"

	envRegistry        = "WALPOST_TEST_REGISTRY"
	envPostgresVersion = "WALPOST_TEST_POSTGRES_VERSION"
)

// owners holds the scripts that started shared things, oldest first.
var owners struct {
	sync.Mutex
	scripts []*Script
}

// Main runs a package's tests and then stops the shared servers. Call it from TestMain.
func Main(m interface{ Run() int }) {
	code := m.Run()
	if err := closeShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// closeShared stops the shared servers that this process started.
func closeShared() error {
	owners.Lock()
	defer owners.Unlock()
	var first error
	for _, s := range slices.Backward(owners.scripts) {
		if err := s.close(); first == nil {
			first = err
		}
	}
	owners.scripts = nil
	return first
}

// Shared is a value that the first test to ask makes for all, and that lasts until [Main] ends.
type Shared[V any] struct {
	once  sync.Once
	made  atomic.Bool
	value V
	err   error
}

// Get returns the value, calling start if nobody has. If that failed, it fails for every caller.
func (s *Shared[V]) Get(t T, start func(T) V) V {
	t.Helper()
	s.once.Do(func() {
		owner := newScript(lifetime(t))
		if s.err = owner.do(func() { s.value = start(owner) }); s.err != nil {
			_ = owner.close() // the failure to start is the one to report
			return
		}
		s.made.Store(true)
		owners.Lock()
		defer owners.Unlock()
		owners.scripts = append(owners.scripts, owner)
	})
	if s.err != nil {
		t.Fatalf("%v", s.err)
	}
	return s.value
}

var (
	sharedPostgres Shared[*Postgres]
	sharedKafka    Shared[*Kafka]
	sharedConnect  Shared[*Connect]
	sharedRegistry Shared[*Registry]
)

// SharedPostgres returns the PostgreSQL that all tests share.
func SharedPostgres(t T) *Postgres {
	t.Helper()
	return sharedPostgres.Get(t, func(t T) *Postgres {
		if addr := os.Getenv(EnvPostgres); addr != "" {
			return &Postgres{Server: Server{Addr: addr}}
		}
		return StartPostgres(t, PostgresConfig{})
	})
}

// SharedKafka returns the broker that all tests share. Without Java or Maven that is the embedded one, except in CI.
func SharedKafka(t T) *Kafka {
	t.Helper()
	return sharedKafka.Get(t, func(t T) *Kafka {
		if addr := os.Getenv(EnvKafka); addr != "" {
			return &Kafka{Server: Server{Addr: addr}}
		}
		if !HasJava() && !inCI() {
			WarnWithoutJava(t)
			return StartEmbeddedKafka(t)
		}
		return StartKafka(t, KafkaConfig{})
	})
}

// SharedConnect returns the Kafka Connect worker that all tests share. It uses [SharedKafka].
func SharedConnect(t T) *Connect {
	t.Helper()
	NeedJava(t)
	return sharedConnect.Get(t, func(t T) *Connect {
		if addr := os.Getenv(EnvConnect); addr != "" {
			return &Connect{Server: Server{Addr: addr}}
		}
		return StartConnect(t, SharedKafka(t), ConnectConfig{})
	})
}

// SharedRegistry returns the schema registry that all tests share.
func SharedRegistry(t T) *Registry {
	t.Helper()
	NeedJava(t)
	return sharedRegistry.Get(t, func(t T) *Registry {
		if addr := os.Getenv(envRegistry); addr != "" {
			return &Registry{Server: Server{Addr: addr}}
		}
		return startRegistry(t)
	})
}
