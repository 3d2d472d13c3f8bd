package config

// Database says how to reach a PostgreSQL database.
type Database struct {
	Host     string
	Port     uint16
	User     string
	Password Secret
	Name     string
	// InitialStatements run at the start of every session but those for replication.
	InitialStatements []string
}
