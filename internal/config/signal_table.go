package config

// SignalTableColumns follows the name in the statement that creates a signal table.
const SignalTableColumns = "(id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text)"

// TablePrivileges lists what a connector that writes watermarks needs on the signal table.
func (s *Signals) TablePrivileges() string {
	if s.DeleteWatermarks {
		return "INSERT, SELECT, DELETE"
	}
	return "INSERT"
}
