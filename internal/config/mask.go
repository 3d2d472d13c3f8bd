package config

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// secretName catches the secrets among properties that are ignored or unknown, and among the options of a login module or a URL.
var secretName = regexp.MustCompile(`(?i)(password|passwd|secret|secret.?access.?key|token|license|api.?key|user\.info|keystore\.key|jaas\.config)$`)

// Mask returns a connector's properties with asterisks for every secret that is written out. Placeholders stay.
func Mask(properties map[string]string) map[string]string {
	masked := make(map[string]string, len(properties))
	for shown, key := range shownKeys(properties) {
		masked[shown] = maskValue(key, properties[key])
	}
	return masked
}

// shownKeys maps the keys as [Mask] shows them to the true ones. The name of a hash mask holds its salt.
func shownKeys(properties map[string]string) map[string]string {
	keys := make(map[string]string, len(properties))
	salts := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		shown := key
		if before, _, found := strings.Cut(key, ".salt."); found {
			shown = before + ".salt." + hidden
			if salts[before]++; salts[before] > 1 {
				shown += strconv.Itoa(salts[before])
			}
		}
		keys[shown] = key
	}
	return keys
}

func maskValue(key, value string) string {
	isSecret := secretName.MatchString(key)
	for _, t := range []*table{sourceTable(), sinkTable()} {
		row := t.find(key)
		isSecret = isSecret || (row != nil && row.secret)
	}
	switch {
	case holdsNoSecret(value):
		return value
	case strings.HasSuffix(key, ".url") && strings.Contains(value, "://"):
		return maskURL(value)
	case strings.HasSuffix(key, jaasProperty) && jaasHoldsNoSecret(value):
		return value
	case isSecret:
		return hidden
	}
	return value
}

// usualPlaceholder is narrower than [placeholder], which a password might match by chance.
var usualPlaceholder = regexp.MustCompile(`^\$\{[\w.-]+:[^}]+\}$`)

func holdsNoSecret(value string) bool {
	value = strings.TrimSpace(value)
	return value == "" || usualPlaceholder.MatchString(value)
}

func jaasHoldsNoSecret(text string) bool {
	login, err := parseJAAS(text)
	for name, value := range login.options {
		if secretName.MatchString(name) && !holdsNoSecret(value) {
			return false
		}
	}
	// A comment may hold the last password, and so may an option that is given twice.
	return err == nil && strings.Count(text, "=") == len(login.options) && !strings.Contains(text, "/*") && !strings.Contains(text, " //")
}

var urlParameter = regexp.MustCompile(`([?&;])([^?&;=]*)=([^&]*)`)

// maskURL hides all from the first user's colon to the last @, since a password may hold any sign.
func maskURL(text string) string {
	text = urlParameter.ReplaceAllStringFunc(text, func(parameter string) string {
		parts := urlParameter.FindStringSubmatch(parameter)
		if name, err := url.QueryUnescape(parts[2]); (err == nil && !secretName.MatchString(name)) || holdsNoSecret(parts[3]) {
			return parameter
		}
		return parts[1] + parts[2] + "=" + hidden
	})
	scheme, rest, _ := strings.Cut(text, "://")
	at := strings.LastIndexByte(rest, '@')
	if at < 0 {
		return text
	}
	// The colon inside a placeholder is not the one after the user.
	blanked := placeholder.ReplaceAllStringFunc(rest[:at], func(match string) string { return strings.Repeat("x", len(match)) })
	if colon := strings.IndexByte(blanked, ':'); colon >= 0 && !holdsNoSecret(rest[colon+1:at]) {
		return scheme + "://" + rest[:colon+1] + hidden + rest[at:]
	}
	return text
}

// Unmask returns posted with the secrets of stored wherever it has them as [Mask] shows them. Stored may be nil.
//
// A secret is kept only while it goes where it went before: otherwise whoever may change a connector could have its
// password sent to a server of their own. The error is an [*Error].
func Unmask(posted, stored map[string]string) (map[string]string, error) {
	r := &report{}
	keys := shownKeys(stored)
	whole := make(map[string]string, len(posted))
	var kept []string
	for key, value := range posted {
		trueKey, known := keys[key]
		switch old := stored[trueKey]; {
		case known && value != old && value == maskValue(trueKey, old):
			whole[trueKey], kept = old, append(kept, trueKey)
		case known && value == old:
			whole[trueKey] = old
		case strings.Contains(value, hidden) && maskValue(key, strings.ReplaceAll(value, hidden, "x")) == value:
			r.fail(Place{}, key, "has asterisks in place of a secret, but no secret is stored for this very value; write it out, or use a placeholder")
		case known:
			whole[trueKey] = value
		case strings.Contains(key, ".salt."+hidden):
			r.fail(Place{}, key, "has asterisks in place of a salt, but none is stored for it; write it out")
		default:
			whole[key] = value
		}
	}
	for _, key := range kept {
		if changed := changedRoute(key, whole, stored); changed != "" {
			r.fail(Place{}, key, "must be given again, because %s has changed: a stored secret is not sent anywhere new", changed)
		}
	}
	return whole, r.err()
}

// routes says, by the start of a secret's key, which properties decide who gets to see it. The first that fits counts.
var routes = []struct {
	secret string
	route  *regexp.Regexp
}{
	{"database.", regexp.MustCompile(`^database\.(hostname|port|sslmode|sslrootcert|sslfactory|channelBinding|options)$`)},
	{"connection.", regexp.MustCompile(`^connection\.(url|sslmode|sslrootcert|sslfactory|channelBinding|options|requireAuth)$`)},
	{"key.converter.", regexp.MustCompile(`^key\.converter($|\..*(\.url$|ssl\.trust|ssl\.endpoint))`)},
	{"value.converter.", regexp.MustCompile(`^value\.converter($|\..*(\.url$|ssl\.trust|ssl\.endpoint))`)},
	{"", regexp.MustCompile(`^((producer|consumer|admin|signal|override|kafka)\.)*(bootstrap\.servers|` + strings.Join(routeProperties, "|") + `)$`)},
}

// changedRoute returns a property that sends the secret under key another way than before, or "".
func changedRoute(key string, now, before map[string]string) string {
	for _, family := range routes {
		if !strings.HasPrefix(key, family.secret) {
			continue
		}
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(now)), slices.Sorted(maps.Keys(before))) {
			value, isSet := now[name]
			if old, wasSet := before[name]; family.route.MatchString(name) && (value != old || isSet != wasSet) {
				return name
			}
		}
		break
	}
	return ""
}
