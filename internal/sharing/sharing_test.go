package sharing

import "testing"

func TestOnlyAWholeStatementTellsWhichPublicationsASlotIsReadWith(t *testing.T) {
	const start = `START_REPLICATION SLOT "s" LOGICAL 0/1 `
	for _, c := range []struct {
		statement, publication string
		names, known           bool
	}{
		{start + `("proto_version" '1', "publication_names" '"pub"')`, "pub", true, true},
		{start + `(proto_version '4', publication_names '"other","pub"')`, "pub", true, true},
		{start + `("publication_names" 'other, PUB', "messages" 'true');`, "pub", true, true},
		{start + `("publication_names" 'pub_2')`, "pub", false, true},
		{start + `("publication_names" 'first,second,thi`, "pub", false, false},
		{start + `("publication_names" '"it''s"')`, "it's", false, false},
		{`CREATE_REPLICATION_SLOT "s" LOGICAL pgoutput`, "pub", false, false},
		{"<insufficient privilege>", "pub", false, false},
	} {
		if names, known := namesPublication(c.statement, c.publication); names != c.names || known != c.known {
			t.Errorf("%s in %s: got %v and %v", c.publication, c.statement, names, known)
		}
	}
}
