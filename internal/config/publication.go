package config

// Publication is the publication and what the connector may do to it.
type Publication struct {
	Name       string
	Autocreate Autocreate
	// ViaRoot is publish.via.partition.root.
	ViaRoot    bool
	Identities []IdentityRule
}

// Autocreate is publication.autocreate.mode.
type Autocreate string

// The values of publication.autocreate.mode.
const (
	// AutocreateDefault stands for a mode that is not set. A new publication then has only the captured tables,
	// and one that exists, even FOR ALL TABLES as Debezium makes it, is never narrowed.
	AutocreateDefault   Autocreate = ""
	AutocreateAllTables Autocreate = "all_tables"
	AutocreateFiltered  Autocreate = "filtered"
	AutocreateNoTables  Autocreate = "no_tables"
	AutocreateDisabled  Autocreate = "disabled"
)

// IdentityRule is one entry of replica.identity.autoset.values.
type IdentityRule struct {
	Tables *Pattern
	Kind   IdentityKind
	// Index is the name of the index under [IdentityIndex], as the user wrote it.
	Index string
}

// IdentityKind is a replica identity.
type IdentityKind string

// The replica identities.
const (
	IdentityDefault IdentityKind = "DEFAULT"
	IdentityFull    IdentityKind = "FULL"
	IdentityNothing IdentityKind = "NOTHING"
	IdentityIndex   IdentityKind = "INDEX"
)

// Identity returns the first rule that matches a table, or nil.
func (p *Publication) Identity(schema, table string) (*IdentityRule, error) {
	for i, rule := range p.Identities {
		if ok, err := rule.Tables.Match(schema + "." + table); err != nil {
			return nil, err
		} else if ok {
			return &p.Identities[i], nil
		}
	}
	return nil, nil //nolint:nilnil // Most tables have no rule.
}
