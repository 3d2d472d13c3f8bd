package worker

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/walpost/walpost/internal/config"
)

// The limits of a request. A connector is stored as one record, and brokers take up to 1 MB by default.
const (
	maxBody       = 512 << 10
	maxProperties = 2000
	maxKey        = 1024
	maxName       = 255
)

var (
	errTooLarge = refusef(http.StatusRequestEntityTooLarge, "A request's body, and a connector's configuration, may have up to %d KiB", maxBody>>10)
	errTooMany  = refusef(http.StatusBadRequest, "A connector may have up to %d properties", maxProperties)
)

// readBody decodes a request's JSON. Shape says what that should look like.
func readBody(r *http.Request, into any, shape string) error {
	if contentType := r.Header.Get("Content-Type"); contentType != "" {
		if media, _, _ := mime.ParseMediaType(contentType); media != "application/json" {
			return refusef(http.StatusUnsupportedMediaType, "HTTP 415 Unsupported Media Type: send the header Content-Type: application/json")
		}
	}
	text, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	} else if err != nil {
		return refusef(http.StatusBadRequest, "The body cannot be read: %v", err)
	}
	return decode(text, into, shape)
}

// decode never quotes the text, which may hold secrets.
func decode(text []byte, into any, shape string) error {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			return refusef(http.StatusBadRequest, "The body is not UTF-8, on line %d; save it as that", i+1)
		}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return refusef(http.StatusBadRequest, "The body is not valid JSON, on line %d. It must be like %s",
			1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), shape)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, refused := errors.AsType[*refusal](err); refused {
		return err
	} else if err != nil || bytes.Equal(bytes.TrimSpace(text), []byte("null")) {
		return refusef(http.StatusBadRequest, "The body must be like %s", shape)
	}
	return nil
}

// properties is a configuration as it is posted. Numbers and truth values count as their text, and null is nil.
type properties map[string]*string

const propertiesShape = `{"connector.class": "…", "database.hostname": "…"}`

// refuseRepeatedList refuses a JSON object that has a list of data to hide twice, since only the last would count.
func refuseRepeatedList(object []byte) error {
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	_, err := decoder.Token() // the brace
	for err == nil && decoder.More() {
		var key json.Token
		key, err = decoder.Token()
		name, _ := key.(string)
		if seen[name] && config.HidesData(name) {
			name, _, _ = strings.Cut(name, ".with.salt.")
			return refusef(http.StatusBadRequest, "%s is given twice; join the two lists with a comma", name)
		}
		seen[name], err = true, errors.Join(err, decoder.Decode(new(json.RawMessage)))
	}
	return err
}

// UnmarshalJSON refuses what is nested.
func (p *properties) UnmarshalJSON(text []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(text, &raw); err != nil || raw == nil {
		return err
	}
	if len(raw) > maxProperties {
		return errTooMany
	}
	if err := refuseRepeatedList(text); err != nil {
		return err
	}
	*p = make(properties, len(raw))
	for name, literal := range raw {
		name = strings.TrimSpace(name)
		if _, twice := (*p)[name]; twice || len(name) > maxKey {
			return refusef(http.StatusBadRequest, "The name of a property must be unique, and may have up to %d bytes", maxKey)
		}
		var err error
		switch literal[0] {
		case '{', '[':
			if name == "config" {
				return refusef(http.StatusBadRequest, `This request takes the properties alone, without {"name": …, "config": …} around them`)
			}
			return refusef(http.StatusBadRequest, "The value of %s must be a string; write a list with commas between its items", name)
		case 'n':
			(*p)[name] = nil
		case '"':
			(*p)[name] = new(string)
			err = json.Unmarshal(literal, (*p)[name])
		default:
			(*p)[name] = new(string(literal))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// over returns base with the properties set in it, and without those that are null. It may change base.
func (p properties) over(base map[string]string) map[string]string {
	if base == nil {
		base = map[string]string{}
	}
	for name, text := range p {
		if text == nil {
			delete(base, name)
		} else {
			base[name] = *text
		}
	}
	return base
}
