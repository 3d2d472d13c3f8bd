package config

import (
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
)

// Database says how to reach a PostgreSQL database.
type Database struct {
	// Host is a name, an address, or the folder of a Unix socket.
	Host string
	Port uint16
	// Hosts, if there are several, are the servers to choose among. Host and Port are then those of the first.
	Hosts []Host
	// ServerType is the role that the server must or should have. Empty is any.
	ServerType ServerType

	User     string
	Password Secret
	Name     string
	// SSLMode is empty for prefer. TLS checks the server as that mode demands; nil checks nothing.
	SSLMode SSLMode
	TLS     *tls.Config
	// IAM, if not nil, gives a token in place of the password.
	IAM *AWS
	// InitialStatements run at the start of every session but those for replication.
	InitialStatements []string
	// SearchPath, if not empty, takes the place of the role's own.
	SearchPath string
	// Settings are the others from libpq's options, by their names in lower case. Those that walpost pins override them.
	Settings map[string]string
	// RoutingOptions is the rest of options, which a hosted service's proxy reads from the startup message.
	RoutingOptions string
	// ChannelBinding and RequireAuth are libpq's channel_binding and require_auth. Empty is libpq's default.
	ChannelBinding, RequireAuth string
	// DirectTLS is sslnegotiation=direct.
	DirectTLS bool

	// The rest is not read from properties.

	// Renewal is nil unless User or Password may come from a file.
	Renewal *Renewal[Login]
	// IsTarget is set for the database of a sink, whose properties have other names.
	IsTarget bool
	// OwnPassword keeps PGPASSWORD and ~/.pgpass from standing in for an empty Password.
	OwnPassword bool
	// Address, if valid, is dialled in place of Host, which still names the server for TLS.
	Address netip.Addr
	// WrapConn, if not nil, wraps each socket beneath TLS, including those that cancel a statement.
	WrapConn func(net.Conn) net.Conn
}

// SSLMode is libpq's sslmode.
type SSLMode string

// The values of sslmode.
const (
	SSLDisable    SSLMode = "disable"
	SSLAllow      SSLMode = "allow"
	SSLPrefer     SSLMode = "prefer"
	SSLRequire    SSLMode = "require"
	SSLVerifyCA   SSLMode = "verify-ca"
	SSLVerifyFull SSLMode = "verify-full"
)

var sslModes = []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}

func (s *settings) sourceDatabase() Database {
	d := s.below("database.")
	d.require("hostname", "user", "dbname")
	login, renewal := renewable(d, func(d *settings) Login { return Login{d.text("user"), d.secret("password")} })
	db := Database{
		User:              login.User,
		Password:          login.Password,
		Renewal:           renewal,
		Name:              d.text("dbname"),
		InitialStatements: splitStatements(d.text("initial.statements")),
	}
	s.sourceHosts(&db)
	d.secureDatabase(&db, false)

	switch class := d.text("connection.factory.class"); {
	case simpleName(class) == "PostgresAwsIamConnectionFactory":
		db.IAM = &AWS{Region: d.text("iam.region")}
	case class != "":
		d.fail("connection.factory.class", "%q is not supported: %s", class, plain(noJava))
	}
	return db
}

// splitStatements cuts at single semicolons. A double one stands for itself.
func splitStatements(text string) []string {
	statements := splitTrimmed(strings.ReplaceAll(text, ";;", "\x00"), ";")
	for i, statement := range statements {
		statements[i] = strings.ReplaceAll(statement, "\x00", ";")
	}
	return statements
}

// secureDatabase reads the options that sources and sinks share.
func (s *settings) secureDatabase(db *Database, likeLibpq bool) {
	db.SSLMode = choice[SSLMode](s, "sslmode")
	s.readLibpqOptions(db)
	if s.boolean("iam.enabled") {
		db.IAM = &AWS{Region: s.text("iam.region")}
	}
	if db.SSLMode != SSLDisable && !s.offline {
		db.TLS = s.databaseTLS(db.SSLMode, likeLibpq)
	}
}
