package worker_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/walpost/walpost/integration/stack"
)

// side is one of two workers, each with a database of its own, that get the same requests.
type side struct {
	api
	shop shop
}

// pair is Kafka Connect and walpost.
type pair struct {
	t     *testing.T
	sides [2]side
}

// likeness reduces a decoded reply to what must be the same on both sides.
type likeness func(any) any

func exactly(v any) any { return v }

// shape keeps the names and types of fields, and of a list the shape of the first item.
func shape(v any) any {
	switch v := v.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, field := range v {
			fields[name] = shape(field)
		}
		return fields
	case []any:
		if len(v) > 0 {
			return []any{shape(v[0])}
		}
		return v
	case string:
		return "text"
	case float64:
		return "number"
	case bool:
		return "truth"
	}
	return v
}

// except is [exactly], but for the named fields at any depth, of which only the type counts.
func except(names ...string) likeness {
	var reduce likeness
	reduce = func(v any) any {
		switch v := v.(type) {
		case map[string]any:
			for name, field := range v {
				if v[name] = reduce(field); slices.Contains(names, name) {
					v[name] = shape(field)
				}
			}
		case []any:
			for i := range v {
				v[i] = reduce(v[i])
			}
		}
		return v
	}
	return reduce
}

// only looks at what a path of field names leads to.
func only(then likeness, path ...string) likeness {
	return func(v any) any {
		for _, name := range path {
			fields, _ := v.(map[string]any)
			if v = fields[name]; v == nil {
				return "lacks " + name
			}
		}
		return then(v)
	}
}

var asStatus = except("worker_id", "version")

// same sends a request to both sides, with NAME for the name of each one's database, and compares the replies.
func (p pair) same(status int, method, path string, body any, like likeness) {
	p.t.Helper()
	type outcome struct {
		Status         int
		Type, Location string
		Body           any
	}
	var outcomes [2]outcome
	for i, s := range p.sides {
		text := ""
		if body != nil {
			encoded, err := json.Marshal(body)
			stack.Check(p.t, "encoding a request", err)
			text = strings.ReplaceAll(string(encoded), "NAME", s.shop.Name)
		}
		var got answer
		stack.Await(p.t, "an end to Connect's rebalance", func() bool {
			got = s.do(p.t, method, strings.ReplaceAll(path, "NAME", s.shop.Name), text)
			return i > 0 || !strings.Contains(got.text, "Cannot complete request")
		})
		neutral := strings.NewReplacer(s.shop.Name, "NAME", s.url, "")
		outcomes[i] = outcome{Status: got.status, Type: got.header.Get("Content-Type"), Location: neutral.Replace(got.header.Get("Location"))}
		if got.text = neutral.Replace(got.text); got.text != "" {
			outcomes[i].Body = like(decoded[any](p.t, got))
		}
	}
	if outcomes[0].Type == "" { // Connect gives none where no route matches.
		outcomes[1].Type = ""
	}
	if diff := cmp.Diff(outcomes[0], outcomes[1]); diff != "" || outcomes[0].Status != status {
		p.t.Errorf("%s %s: Connect gives status %d, expected %d (-Connect +walpost):\n%s", method, path, outcomes[0].Status, status, diff)
	}
}

func (p pair) await(states string) {
	p.t.Helper()
	for _, s := range p.sides {
		s.await(p.t, s.shop.Name, states)
	}
}

// newPair also returns a configuration that suits both sides.
func newPair(t *testing.T) (pair, props) {
	t.Helper()
	connect := stack.SharedConnect(t)
	p := pair{t, [2]side{{api{url: connect.URL()}, newShop(t)}, {shop: newShop(t)}}}
	p.sides[1].api = startWorker(t, newGroup(t)).api
	t.Cleanup(func() { _ = connect.Do(t, "DELETE", "/connectors/"+p.sides[0].shop.Name, nil, nil) }) // It is gone unless the test failed.
	config := p.sides[0].shop.Connector()
	for name, value := range config {
		config[name] = strings.ReplaceAll(value, p.sides[0].shop.Name, "NAME")
	}
	return p, config
}

const one = "/connectors/NAME"

func TestAConnectorsLifeIsAsInKafkaConnect(t *testing.T) {
	t.Parallel()
	p, config := newPair(t)

	p.same(201, "POST", "/connectors/", request(" NAME ", config), exactly)
	p.await("RUNNING RUNNING")
	p.same(409, "POST", "/connectors", request("NAME", config), exactly)
	for _, s := range p.sides {
		s.awaitText(t, "/connectors/"+s.shop.Name+"/topics", s.shop.topic)
	}
	p.same(200, "GET", "/connectors", nil, shape)
	p.same(200, "GET", "/connectors?expand=status&expand=info", nil, only(asStatus, "NAME"))
	p.same(200, "GET", "/connectors?expand=info", nil, only(exactly, "NAME"))
	p.same(200, "GET", "/connectors?expand=other", nil, only(exactly, "NAME"))
	for _, path := range []string{"", "/", "/config", "/status", "/tasks", "/tasks/0/status", "/topics"} {
		p.same(200, "GET", one+path, nil, asStatus)
	}
	p.same(404, "GET", one+"/tasks/1/status", nil, exactly)
	p.same(404, "GET", one+"/tasks/first/status", nil, exactly)
	p.same(404, "POST", one+"/tasks/1/restart", nil, exactly)
	p.same(400, "DELETE", one+"/offsets", nil, except("message"))
	p.same(400, "PATCH", one+"/offsets", map[string]any{"offsets": []any{}}, exactly)
	p.same(400, "PUT", one+"/config", stack.Merge(config, props{"name": "other"}), exactly)
	p.same(202, "POST", one+"/restart?includeTasks=True&onlyFailed=True", nil, asStatus)

	p.same(202, "PUT", one+"/pause", nil, exactly)
	p.await("PAUSED PAUSED")
	p.same(200, "GET", one+"/status", nil, asStatus)
	p.same(202, "PUT", one+"/resume", nil, exactly)
	p.await("RUNNING RUNNING")
	for _, s := range p.sides {
		s.shop.order(t, 2)
		s.shop.wantOrders(t, 1, 2)
	}
	p.same(204, "POST", one+"/restart", nil, exactly)
	p.await("RUNNING RUNNING")
	p.same(204, "POST", one+"/tasks/0/restart", nil, exactly)
	p.await("RUNNING RUNNING")
	p.same(202, "POST", one+"/restart?includeTasks=true", nil, asStatus)
	p.await("RUNNING RUNNING")

	p.same(204, "PUT", one+"/stop", nil, exactly)
	p.await("STOPPED")
	for _, path := range []string{"", "/status", "/tasks"} {
		p.same(200, "GET", one+path, nil, asStatus)
	}
	p.same(404, "GET", one+"/tasks/0/status", nil, exactly)
	p.same(200, "PATCH", one+"/config", map[string]any{"tombstones.on.delete": false, "max.batch.size": 10, "plugin.name": "pgoutput", "absent": nil}, exactly)
	p.same(200, "PATCH", one+"/config", map[string]any{"max.batch.size": nil}, exactly)
	p.same(200, "PUT", one+"/config", config, exactly)

	// Debezium's offset has further fields, which depend on the last event.
	var ours map[string]any
	p.same(200, "GET", one+"/offsets", nil, only(func(v any) any {
		ours = v.([]any)[0].(map[string]any)
		return []any{len(v.([]any)), slices.Sorted(maps.Keys(ours)), ours["partition"], only(shape, "offset", "lsn")(ours)}
	}, "offsets"))
	p.same(200, "PATCH", one+"/offsets", map[string]any{"offsets": []any{ours}}, shape)
	p.same(200, "DELETE", one+"/offsets", nil, shape)
	p.same(200, "GET", one+"/offsets", nil, exactly)
	p.same(202, "PUT", one+"/topics/reset", nil, exactly)
	for _, s := range p.sides {
		s.awaitText(t, "/connectors/"+s.shop.Name+"/topics", "[]")
	}
	p.same(204, "DELETE", one, nil, exactly)
	p.same(404, "GET", one, nil, exactly)

	p.same(201, "POST", "/connectors", stoppedRequest("NAME", config), exactly)
	p.await("STOPPED")
	p.same(204, "DELETE", one, nil, exactly)
}

func TestRefusalsAndPluginsAreAsInKafkaConnect(t *testing.T) {
	t.Parallel()
	p, config := newPair(t)

	p.same(200, "GET", "/", nil, except("commit"))
	p.same(200, "GET", "/health", nil, exactly)
	p.same(404, "GET", "/nothing", nil, exactly)
	p.same(405, "POST", one, nil, exactly)
	for _, route := range []string{
		"GET ", "DELETE ", "GET /config", "GET /status", "GET /tasks", "GET /tasks/0/status", "POST /tasks/0/restart", "PUT /pause", "PUT /resume",
		"PUT /stop", "POST /restart", "POST /restart?includeTasks=true", "GET /offsets", "DELETE /offsets",
	} {
		method, path, _ := strings.Cut(route, " ")
		p.same(404, method, one+path, nil, exactly)
	}
	p.same(404, "PATCH", one+"/config", config, exactly)
	p.same(404, "PATCH", one+"/offsets", map[string]any{"offsets": []any{map[string]any{"partition": props{"server": "NAME"}, "offset": nil}}}, exactly)
	p.same(200, "GET", one+"/topics", nil, exactly)
	p.same(202, "PUT", one+"/topics/reset", nil, exactly)

	firstLine := only(func(v any) any { return strings.Split(v.(string), "\n")[0] }, "message")
	p.same(400, "POST", "/connectors", request("NAME", props{}), exactly)
	p.same(400, "POST", "/connectors", request("NAME", config, props{"name": "other"}), exactly)
	p.same(400, "POST", "/connectors", request("NAME", props{"connector.class": "Other"}), except("message"))
	p.same(400, "POST", "/connectors", request("", config), firstLine)
	p.same(400, "POST", "/connectors", request("a\x01b", config), firstLine)
	p.same(400, "POST", "/connectors", request("NAME", config, props{"snapshot.mode": "sometimes"}), firstLine)
	p.same(400, "PUT", one+"/config", stack.Merge(config, props{"database.dbname": "NAME_missing"}), firstLine)
	forms := p
	for i := range forms.sides {
		forms.sides[i].api = forms.sides[i].with(props{"Content-Type": "application/x-www-form-urlencoded"})
	}
	forms.same(http.StatusUnsupportedMediaType, "POST", "/connectors", request("NAME", config), except("message"))

	item := func(like likeness, value string, path ...string) likeness {
		return func(v any) any {
			for _, candidate := range v.([]any) {
				if only(exactly, path...)(candidate) == value {
					return like(candidate)
				}
			}
			t.Errorf("no item has %s for %v", value, path)
			return nil
		}
	}
	const plugin = "/connector-plugins/PostgresConnector/config"
	p.same(200, "GET", "/connector-plugins", nil, item(except("version"), config["connector.class"], "class"))
	for _, class := range []string{"io.debezium.transforms.ExtractNewRecordState", "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone", "org.apache.kafka.connect.json.JsonConverter"} {
		p.same(200, "GET", "/connector-plugins?connectorsOnly=false", nil, item(except("version"), class, "class"))
	}
	p.same(200, "GET", plugin, nil, item(shape, "slot.name", "name"))
	p.same(200, "GET", "/connector-plugins/org.apache.kafka.connect.transforms.RegexRouter/config", nil, item(only(exactly, "type"), "regex", "name"))
	p.same(404, "GET", "/connector-plugins/Other/config", nil, exactly)
	p.same(400, "PUT", "/connector-plugins/Other/config/validate", config, exactly)
	config["name"] = "NAME"
	p.same(200, "PUT", plugin+"/validate", config, except("groups", "configs"))
	config["snapshot.mode"] = "sometimes"
	p.same(200, "PUT", plugin+"/validate", config, except("groups", "configs"))
	p.same(200, "PUT", plugin+"/validate", config, only(item(only(shape, "value", "errors"), "snapshot.mode", "value", "name"), "configs"))
}
