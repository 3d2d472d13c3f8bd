package config

import (
	"slices"
	"sync"
)

// Renewal reads credentials again from the files that their placeholders name, so that a rotated password or token
// needs no restart. It is safe for concurrent use.
type Renewal[T any] struct {
	mu   sync.Mutex
	read func() (T, bool)
	last T
}

// current returns what the files hold now. While they cannot be read or make no sense, as in the middle of a rotation,
// it returns what they last held. A nil Renewal returns initial.
func (r *Renewal[T]) current(initial T) T {
	if r == nil {
		return initial
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if value, ok := r.read(); ok {
		r.last = value
	}
	return r.last
}

// renewable returns what read makes of s, and a Renewal that calls read again. That is nil if no property names a file.
func renewable[T any](s *settings, read func(*settings) T) (T, *Renewal[T]) {
	if !s.namesFile() {
		return read(s), nil
	}
	original := s.detached() // before read, which may add entries
	value := read(s)
	return value, &Renewal[T]{last: value, read: func() (T, bool) {
		again := original.detached()
		value := read(again)
		return value, len(again.report.mistakes) == 0 && len(again.failed) == 0
	}}
}

func (s *settings) namesFile() bool {
	for _, entries := range s.entries {
		for _, e := range entries {
			if slices.ContainsFunc(placeholder.FindAllStringSubmatch(e.value, -1), func(parts []string) bool {
				return s.providers.kind(parts[1]) != "env"
			}) {
				return true
			}
		}
	}
	return false
}

// detached returns a copy of s that shares nothing that reading changes, and that has read no file yet.
func (s *settings) detached() *settings {
	c := *s.connector
	c.report, c.failed, c.entries = &report{}, map[*entry]bool{}, make(map[string][]*entry, len(s.entries))
	c.providers = &providers{classes: s.providers.classes, files: map[string][]*entry{}, again: true}
	for key, entries := range s.entries {
		for _, e := range entries {
			c.entries[key] = append(c.entries[key], new(*e))
		}
	}
	return &settings{&c, s.prefixes}
}

// Login is a user and a password.
type Login struct {
	User     string
	Password Secret
}

// Renewed returns db with the user and password that its files hold now.
func (db Database) Renewed() Database {
	login := db.Renewal.current(Login{db.User, db.Password})
	db.User, db.Password = login.User, login.Password
	return db
}

// Renewed returns the login with the credentials that its files hold now.
func (s *SASL) Renewed() *SASL { return s.Renewal.current(s) }

// Renewed returns the settings with the credentials that their files hold now.
func (r *Registry) Renewed() *Registry { return r.Renewal.current(r) }
