package config

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

var targetProperties = []section{{
	title: "Target database",
	intro: "Those from `connection.sslmode` on may also be parameters of the URL, as in `?sslmode=verify-full`.",
	rows: []property{
		{name: "connection.url", secret: true, doc: "The target, as `postgres://user@host:port/database` or `jdbc:postgresql://host:port/database`."},
		{name: "connection.username", doc: "The role, unless the URL names it."},
		{name: "connection.password", secret: true, doc: "The role's password."},
		{name: "connection.sslmode", def: "prefer", values: sslModes, doc: "As `database.sslmode`."},
		{name: "connection.sslrootcert", doc: "As `database.sslrootcert`."},
		{name: "connection.sslcert", doc: "As `database.sslcert`."},
		{name: "connection.sslkey", doc: "As `database.sslkey`."},
		{name: "connection.sslpassword", secret: true, doc: "As `database.sslpassword`."},
		{name: "connection.sslfactory", doc: "As `database.sslfactory`."},
		{name: "connection.iam.enabled", def: "false", doc: "As `database.iam.enabled`."},
		{name: "connection.iam.region", doc: "As `database.iam.region`."},
		{name: "connection.currentSchema", doc: "The `search_path` of the sink's sessions."},
		{name: "connection.options", doc: "As `database.options`."},
		{name: "connection.channelBinding", values: channelBindings, doc: "As `database.channelBinding`. A URL may call it `channel_binding`."},
		{name: "connection.requireAuth", doc: "The login methods that the server may ask for, as libpq's `require_auth`, which a URL may call it."},
		{name: "connection.sslNegotiation", def: "postgres", values: []string{"postgres", "direct"}, doc: "With `direct`, TLS begins without asking the server first."},
		{name: "connection.targetServerType", values: targetServerTypes, doc: "With `primary` or `read-write`, an address of the host that leads to a standby is skipped. A URL may call it `target_session_attrs`."},
	},
}}

// urlParameters maps the parameters of a URL to the properties, after "connection.", that they stand for.
var urlParameters = map[string]string{
	"user": "username", "password": "password", "currentSchema": "currentSchema",
	"sslmode": "sslmode", "sslrootcert": "sslrootcert", "sslcert": "sslcert", "sslkey": "sslkey", "sslpassword": "sslpassword",
	"sslfactory": "sslfactory", "iam.enabled": "iam.enabled", "iam.region": "iam.region",
	"options": "options", "channel_binding": "channelBinding", "channelBinding": "channelBinding",
	"require_auth": "requireAuth", "requireAuth": "requireAuth",
	"sslnegotiation": "sslNegotiation", "sslNegotiation": "sslNegotiation",
	"target_session_attrs": "targetServerType", "targetServerType": "targetServerType",
	"schema": "currentSchema", "search_path": "currentSchema",
}

// harmlessParameters tune libpq, Prisma or another client that a hosted service's URL was written for.
// They bear on neither data nor security.
const harmlessParameters = `application_name fallback_application_name connect_timeout client_encoding
	keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout
	sslcompression sslsni load_balance_hosts loadBalanceHosts
	pgbouncer connection_limit pool_timeout socket_timeout statement_cache_size statement_cache_capacity
	default_query_exec_mode pool_max_conns pool_min_conns uselibpqcompat supa`

var targetServerTypes = []string{"any", "primary", "master", "read-write", "preferPrimary"}

// databaseURL reads the target of a sink. No message quotes the URL, since it may hold a password.
func (s *settings) databaseURL() Database {
	const defaultPort = 5432
	c := s.below("connection.")
	c.require("url")
	db := Database{Port: defaultPort, IsTarget: true}
	var login Login
	login, db.Renewal = renewable(c, (*settings).targetLogin)
	if target := c.parseURL(); target != nil {
		db.Host = cmp.Or(target.Query().Get("host"), target.Hostname(), "localhost")
		db.Name = cmp.Or(target.Query().Get("dbname"), strings.TrimPrefix(target.Path, "/"))
		if text := cmp.Or(target.Query().Get("port"), target.Port()); text != "" {
			port, err := strconv.ParseUint(text, 10, 16)
			if db.Port = uint16(port); err != nil || port == 0 {
				c.fail("url", "its port is not a number from 1 to 65535")
			}
		}
	}
	db.User, db.Password, db.SearchPath = login.User, login.Password, c.text("currentSchema")
	db.Name = cmp.Or(db.Name, db.User)
	c.secureDatabase(&db, !strings.HasPrefix(c.text("url"), "jdbc:"))
	db.RequireAuth, db.DirectTLS = c.text("requireAuth"), choice[string](c, "sslNegotiation") == "direct"
	if db.DirectTLS && slices.Contains([]SSLMode{SSLDisable, SSLAllow, SSLPrefer}, db.SSLMode) {
		c.fail("sslNegotiation", "direct needs sslmode=require or a stricter mode")
	}
	if slices.Contains([]string{"primary", "master", "read-write"}, choice[string](c, "targetServerType")) {
		db.ServerType = ServerPrimary
	}
	return db
}

// targetLogin also makes the URL's other parameters readable as properties.
func (s *settings) targetLogin() Login {
	if target := s.parseURL(); target != nil {
		s.spreadURL(target)
		s.require("username")
	}
	return Login{s.text("username"), s.secret("password")}
}

func (s *settings) parseURL() *url.URL {
	text := s.text("url")
	if text == "" {
		return nil
	}
	if scheme, _, _ := strings.Cut(text, "://"); indexFold([]string{"postgres", "postgresql", "jdbc:postgresql"}, scheme) < 0 {
		s.fail("url", "must start with postgres:// or jdbc:postgresql://; PostgreSQL is the only kind of target")
		return nil
	}
	_, rest, _ := strings.Cut(text, "://")
	target, err := url.Parse("postgres://" + rest)
	if err == nil {
		_, err = url.ParseQuery(target.RawQuery)
	}
	switch {
	case err != nil || strings.ContainsAny(rest, "#") || strings.Contains(target.Path, "@"):
		s.fail("url", "is not a valid URL; percent-encode the signs in its password, or give that as connection.password")
	case strings.Contains(target.Host, ","):
		s.fail("url", "names several hosts; name the one that takes writes")
	default:
		return target
	}
	return nil
}

// spreadURL turns the parts of a URL into entries, which yield to properties that are written out beside it.
func (s *settings) spreadURL(target *url.URL) {
	from := s.lookup("url")
	add := func(name, value string) {
		key := s.prefixes[0] + name
		if value != "" {
			s.entries[key] = slices.Insert(s.entries[key], 0, &entry{key: key, value: value, at: from.at, layer: from.layer, literal: true})
		}
	}
	query := target.Query()
	for _, parameter := range slices.Sorted(maps.Keys(query)) {
		switch name, known := urlParameters[parameter]; {
		case known:
			add(name, query.Get(parameter))
		case strings.EqualFold(parameter, "gssencmode") && query.Get(parameter) != "require": // walpost has no GSSAPI.
		case indexFold(strings.Fields("host port dbname ssl "+jdbcTuning+" "+harmlessParameters), parameter) < 0:
			s.fail("url", "has a parameter that is not supported; those that are: %s", strings.Join(slices.Sorted(maps.Keys(urlParameters)), ", "))
		}
	}
	if query.Has("ssl") && !strings.EqualFold(query.Get("ssl"), "false") {
		add("sslmode", string(SSLVerifyFull)) // as for the JDBC driver
	}
	password, _ := target.User.Password()
	add("username", target.User.Username())
	add("password", password)
}
