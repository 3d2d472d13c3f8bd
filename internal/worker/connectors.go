package worker

import (
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/walpost/walpost/internal/config"
)

type connectorInfo struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []taskID          `json:"tasks"`
	Type   string            `json:"type"`
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

func (c census) info(name string) connectorInfo {
	status := c.status(name)
	info := connectorInfo{Name: name, Config: config.Mask(c.wishes[name].Config), Tasks: []taskID{}, Type: status.Type}
	for _, task := range status.Tasks {
		info.Tasks = append(info.Tasks, taskID{name, task.ID})
	}
	return info
}

// Kafka Connect words its 404 in several ways, and clients match on them.
const (
	notFound       = "Connector %s not found"
	noStatus       = "No status found for connector %s"
	unknown        = "Unknown connector %s"
	unknownToStart = "Unknown connector: %s"
)

// find returns the connector in a request's path, or refuses with the given wording.
func (w *worker) find(r *http.Request, missing string) (string, census, error) {
	name := r.PathValue("name")
	c := w.census(name)
	if c.wishes[name] == nil {
		return name, c, refusef(http.StatusNotFound, missing, name)
	}
	return name, c, nil
}

func (w *worker) list(r *http.Request) (reply, error) {
	c, expand := w.census(), r.URL.Query()["expand"]
	if expand == nil {
		return okay(sorted(slices.Collect(maps.Keys(c.wishes))))
	}
	type expansion struct {
		Info   *connectorInfo   `json:"info,omitempty"`
		Status *connectorStatus `json:"status,omitempty"`
	}
	all := map[string]expansion{}
	for name := range c.wishes {
		var e expansion
		if slices.Contains(expand, "info") {
			e.Info = new(c.info(name))
		}
		if slices.Contains(expand, "status") {
			e.Status = new(c.status(name))
		}
		all[name] = e
	}
	return okay(all)
}

// sorted is never nil, which JSON would show as null.
func sorted(names []string) []string {
	slices.Sort(names)
	return append([]string{}, names...)
}

func (w *worker) describe(r *http.Request) (reply, error) {
	name, c, err := w.find(r, notFound)
	if err != nil {
		return reply{}, err
	}
	return okay(c.info(name))
}

func (w *worker) getConfig(r *http.Request) (reply, error) {
	name, c, err := w.find(r, notFound)
	if err != nil {
		return reply{}, err
	}
	return okay(config.Mask(c.wishes[name].Config))
}

func (w *worker) create(r *http.Request) (reply, error) {
	const shape = `{"name": "…", "config": {…}}, perhaps with "initial_state": "RUNNING", "PAUSED" or "STOPPED"`
	var body struct {
		Name    string     `json:"name"`
		Config  properties `json:"config"`
		Initial string     `json:"initial_state"`
		// What was read from a worker may be posted to another as it is.
		Tasks []taskID `json:"tasks"`
		Type  string   `json:"type"`
	}
	if err := readBody(r, &body, shape); err != nil {
		return reply{}, err
	}
	initial := state(strings.ToUpper(body.Initial))
	if initial == "" {
		initial = running
	}
	if body.Config == nil || !slices.Contains([]state{running, paused, stopped}, initial) {
		return reply{}, refusef(http.StatusBadRequest, "The body must be like %s", shape)
	}
	name := strings.TrimSpace(body.Name)
	return w.configure(r, name, initial, func(old *wish) (map[string]string, error) {
		if old != nil {
			return nil, refusef(http.StatusConflict, "Connector %s already exists", name)
		}
		return body.Config.over(nil), nil
	})
}

func (w *worker) putConfig(r *http.Request) (reply, error) {
	var body properties
	if err := readBody(r, &body, propertiesShape); err != nil {
		return reply{}, err
	}
	return w.configure(r, r.PathValue("name"), running, func(*wish) (map[string]string, error) { return body.over(nil), nil })
}

// patchConfig patches the configuration as the caller can see it, so that the rule for keeping secrets is that of a PUT.
func (w *worker) patchConfig(r *http.Request) (reply, error) {
	var body properties
	if err := readBody(r, &body, propertiesShape); err != nil {
		return reply{}, err
	}
	name := r.PathValue("name")
	return w.configure(r, name, running, func(old *wish) (map[string]string, error) {
		if old == nil {
			return nil, refusef(http.StatusNotFound, notFound, name)
		}
		return body.over(config.Mask(old.Config)), nil
	})
}

// errOvertaken is Kafka Connect's answer during a rebalance, after which clients try again.
var errOvertaken = refusef(http.StatusConflict, "Cannot complete request momentarily, because other requests are changing this connector")

// configure checks and stores the configuration that propose makes of a connector, which is nil if it is new.
// Checking takes too long to keep the other workers out meanwhile, so it begins again if one was quicker.
func (w *worker) configure(r *http.Request, name string, initial state, propose func(*wish) (map[string]string, error)) (reply, error) {
	const attempts = 10
	for range attempts {
		old := w.store.wish(name)
		posted, err := propose(old)
		if err != nil {
			return reply{}, err
		}
		accepted, err := w.accept(r.Context(), name, posted, old, initial)
		if err != nil {
			return reply{}, err
		}
		next, err := w.store.change(r.Context(), name, func(now *wish) (*wish, error) {
			if (now == nil) != (old == nil) || (now != nil && !maps.Equal(now.Config, old.Config)) {
				return nil, errOvertaken
			}
			next := reconfigured(now, accepted, initial)
			return next, w.rivalry(name, next)
		})
		if errors.Is(err, errOvertaken) {
			continue
		} else if err != nil {
			return reply{}, err
		}
		c := w.census(name)
		c.wishes[name] = next // even if another request has changed it since
		if old != nil {
			w.logChange(r, "changed connector", name)
			return okay(c.info(name))
		}
		w.logChange(r, "created connector", name)
		info := c.info(name)
		info.Tasks = []taskID{} // as in Kafka Connect, where none has started yet
		location := scheme(r.TLS != nil) + r.Host + "/connectors/" + url.PathEscape(name)
		return reply{status: http.StatusCreated, body: info, header: map[string]string{"Location": location}}, nil
	}
	return reply{}, errOvertaken
}

// reconfigured leaves healthy copies alone if nothing has changed, since tools that cannot compare masked secrets put the same again and again.
func reconfigured(old *wish, accepted map[string]string, initial state) *wish {
	if old == nil {
		return &wish{Config: accepted, State: initial, Run: rand.Text(), Tracking: rand.Text()}
	}
	next := *old
	if maps.Equal(old.Config, accepted) {
		next.Retry = rand.Text()
	} else {
		next.Config, next.Run = accepted, rand.Text()
	}
	return &next
}

func (w *worker) delete(r *http.Request) (reply, error) {
	name := r.PathValue("name")
	var old *wish
	_, err := w.store.change(r.Context(), name, func(now *wish) (*wish, error) {
		if old = now; now == nil {
			return nil, refusef(http.StatusNotFound, notFound, name)
		}
		return nil, nil
	})
	if err != nil {
		return reply{}, err
	}
	w.logChange(r, "deleted connector", name)
	answer := reply{status: http.StatusNoContent}
	if notice := w.slotNotice(name, old); notice != "" {
		w.log.Warn(notice, "connector", name)
		answer.header = map[string]string{"Walpost-Notice": notice} // A reply with this status can have no body.
	}
	return answer, nil
}

func (w *worker) logChange(r *http.Request, message, name string, more ...any) {
	attributes := append([]any{"connector", name, "from", r.RemoteAddr}, more...)
	if user, _, _ := r.BasicAuth(); w.cfg.Users != nil {
		attributes = append(attributes, "user", user)
	}
	w.log.Info(message, attributes...)
}
