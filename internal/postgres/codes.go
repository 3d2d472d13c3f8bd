package postgres

// The SQLSTATEs that callers tell apart by [Code], under PostgreSQL's names for them.
const (
	InsufficientPrivilege  = "42501"
	UndefinedTable         = "42P01"
	UndefinedColumn        = "42703"
	LockNotAvailable       = "55P03"
	ReadOnlySQLTransaction = "25006"
)
