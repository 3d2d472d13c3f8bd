package config

import (
	"strings"
	"testing"
)

func TestHostsAreReadWithTheirOwnPortsOrTheCommonOne(t *testing.T) {
	db := sourceWith(t, "database.hostname=db1, db2:5433,[::1]:7,[::2],::3,", "database.port=6000").Database
	wantSame(t, db.Hosts, []Host{{"db1", 6000}, {"db2", 5433}, {"::1", 7}, {"::2", 6000}, {"::3", 6000}})
	wantSame(t, db.ServerType, ServerPrimary)

	db = sourceWith(t, "database.hostname=db:5433").Database
	wantSame(t, len(db.Hosts), 0)
	wantSame(t, Host{db.Host, db.Port}, Host{"db", 5433})
	wantSame(t, db.ServerType, "")
	wantSame(t, sourceWith(t, "database.hostname=/run/a,b:1").Database.Host, "/run/a,b:1")
	wantSame(t, sourceWith(t, "database.hostname=a,b", "driver.targetServerType=PreferSlave").Database.ServerType, ServerPreferStandby)
}

func TestMalformedHostsAreRefused(t *testing.T) {
	for _, list := range []string{",", "a:0", "a:65536", "a:", "a:port", "a,me@b", "a b", strings.Repeat("a,", maxHosts+1)} {
		_, err := parse("c", leastSource+"database.hostname="+list, Options{})
		wantMistakes(t, err, "c:7: database.hostname: must")
	}
}
