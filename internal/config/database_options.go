package config

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

var channelBindings = []string{"disable", "prefer", "require"}

// readLibpqOptions reads channelBinding and options. currentSchema overrides a search_path among the options.
func (s *settings) readLibpqOptions(db *Database) {
	db.ChannelBinding = choice[string](s, "channelBinding")
	if db.ChannelBinding == "require" && db.SSLMode == SSLDisable {
		s.fail("channelBinding", "require needs TLS; set sslmode to require or verify-full")
	}
	var err error
	if db.Settings, db.RoutingOptions, err = parseOptions(s.text("options")); err != nil {
		s.fail("options", "%v", err)
	}
	db.SearchPath = cmp.Or(db.SearchPath, db.Settings["search_path"])
	delete(db.Settings, "search_path")
}

var (
	// optionWord is a word of libpq's options, in which a backslash escapes a space or another backslash.
	optionWord   = regexp.MustCompile(`(?s)(?:\\.|[^\s\\])+`)
	optionEscape = regexp.MustCompile(`(?s)\\(.)`)
)

// parseOptions separates the server's settings (-c name=value, --name=value) from the words that only a hosted
// service's proxy understands, such as endpoint=ID. The settings are applied by SQL, which also works through a pooler.
func parseOptions(options string) (settings map[string]string, routing string, _ error) {
	var others []string
	words := optionWord.FindAllString(options, -1)
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "-c" && i+1 < len(words) {
			i++
			word += words[i]
		}
		if !strings.HasPrefix(word, "-c") && !strings.HasPrefix(word, "--") {
			others = append(others, word)
			continue
		}
		name, value, found := strings.Cut(optionEscape.ReplaceAllString(word[2:], "$1"), "=")
		if !found || name == "" {
			return nil, "", errors.New("a setting lacks its name or value; write each as -c name=value")
		}
		if settings == nil {
			settings = map[string]string{}
		}
		settings[strings.ToLower(strings.ReplaceAll(name, "-", "_"))] = value
	}
	return settings, strings.Join(others, " "), nil
}
