package config

import (
	"cmp"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const maxHosts = 16

// Host is one server of a list.
type Host struct {
	Name string
	Port uint16
}

// ServerType is the JDBC driver's targetServerType.
type ServerType string

// The values of targetServerType, besides any.
const (
	ServerPrimary       ServerType = "primary"
	ServerStandby       ServerType = "secondary"
	ServerPreferPrimary ServerType = "preferPrimary"
	ServerPreferStandby ServerType = "preferSecondary"
)

var (
	serverTypes = []string{"any", "primary", "secondary", "preferPrimary", "preferSecondary", "master", "slave", "preferSlave"}
	// olderServerTypes are spellings that the driver still takes.
	olderServerTypes = map[ServerType]ServerType{"master": ServerPrimary, "slave": ServerStandby, "preferSlave": ServerPreferStandby}

	hostName = regexp.MustCompile(`^([\w.-]+|/.*)$`)
)

// sourceHosts reads where a source's server is to be found.
func (s *settings) sourceHosts(db *Database) {
	const name = "database.hostname"
	db.Port = uint16(s.integer("database.port", 1, math.MaxUint16))
	items := s.list(name)
	if text := s.text(name); strings.HasPrefix(text, "/") {
		items = []string{text} // The name of a socket's folder may have a comma.
	} else if text != "" && len(items) == 0 || len(items) > maxHosts {
		s.fail(name, "must name from 1 to %d hosts", maxHosts)
		return
	}
	var hosts []Host
	for _, item := range items {
		host, ok := parseHost(item, db.Port)
		if !ok {
			// It is not quoted, since it may be a URL with a password.
			s.fail(name, "must be a host name or address, or a list such as db1,db2:5433, without a user or protocol")
			return
		}
		hosts = append(hosts, host)
	}
	if len(hosts) > 0 {
		db.Host, db.Port = hosts[0].Name, hosts[0].Port
	}
	wanted := cmp.Or(choice[ServerType](s, "driver.targetServerType"), choice[ServerType](s, "database.targetServerType"))
	if db.ServerType = cmp.Or(olderServerTypes[wanted], wanted); len(hosts) > 1 {
		db.Hosts, db.ServerType = hosts, cmp.Or(db.ServerType, ServerPrimary)
	}
}

// parseHost reads a name or address, which a port may follow.
func parseHost(text string, port uint16) (Host, bool) {
	host := Host{strings.Trim(text, "[]"), port}
	if name, digits, err := net.SplitHostPort(text); err == nil && !strings.HasPrefix(text, "/") {
		own, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || own == 0 {
			return host, false
		}
		host = Host{name, uint16(own)}
	}
	_, err := netip.ParseAddr(host.Name)
	return host, err == nil || hostName.MatchString(host.Name)
}
