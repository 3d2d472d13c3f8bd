package worker

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
)

// amend stores a change to the wish of the connector in a request's path. If there is none it refuses with the given wording.
func (w *worker) amend(r *http.Request, missing string, change func(*wish)) error {
	name := r.PathValue("name")
	_, err := w.store.change(r.Context(), name, func(now *wish) (*wish, error) {
		if now == nil {
			return nil, refusef(http.StatusNotFound, missing, name)
		}
		next := *now
		change(&next)
		if now.State == stopped {
			return &next, w.rivalry(name, &next)
		}
		return &next, nil
	})
	return err
}

// want is the handler of pause, resume and stop.
func (w *worker) want(wanted state, status int) func(*http.Request) (reply, error) {
	return func(r *http.Request) (reply, error) {
		if err := w.amend(r, unknown, func(next *wish) { next.State = wanted }); err != nil {
			return reply{}, err
		}
		w.logChange(r, "changed connector's state", r.PathValue("name"), "state", wanted)
		return reply{status: status}, nil
	}
}

func (w *worker) status(r *http.Request) (reply, error) {
	name, c, err := w.find(r, noStatus)
	if err != nil {
		return reply{}, err
	}
	return okay(c.status(name))
}

// restart always restarts the tasks, since a connector is nothing apart from them.
func (w *worker) restart(r *http.Request) (reply, error) {
	name, c, err := w.find(r, unknownToStart)
	if err != nil {
		return reply{}, err
	}
	includeTasks, onlyFailed := isSet(r, "includeTasks"), isSet(r, "onlyFailed")
	if err := w.restartCopies(r, onlyFailed); err != nil {
		return reply{}, err
	}
	if !includeTasks && !onlyFailed {
		return reply{status: http.StatusNoContent}, nil
	}
	status := c.status(name)
	if !onlyFailed {
		status.Connector.State = restarting
	}
	for i := range status.Tasks {
		if task := &status.Tasks[i]; !onlyFailed || task.State == failed {
			task.State, task.Trace = restarting, ""
		}
	}
	return reply{status: http.StatusAccepted, body: status}, nil
}

func (w *worker) restartCopies(r *http.Request, onlyFailed bool) error {
	err := w.amend(r, unknownToStart, func(next *wish) {
		if onlyFailed {
			next.Retry = rand.Text()
		} else {
			next.Run = rand.Text()
		}
	})
	if err == nil {
		w.logChange(r, "restarting connector", r.PathValue("name"), "only_failed", onlyFailed)
	}
	return err
}

func isSet(r *http.Request, parameter string) bool {
	return strings.EqualFold(r.URL.Query().Get(parameter), "true")
}

func (w *worker) tasks(r *http.Request) (reply, error) {
	name, c, err := w.find(r, notFound)
	if err != nil {
		return reply{}, err
	}
	type taskInfo struct {
		ID     taskID            `json:"id"`
		Config map[string]string `json:"config"`
	}
	info, tasks := c.info(name), []taskInfo{}
	info.Config["task.class"] = c.wishes[name].plugin().Class + "Task"
	for _, id := range info.Tasks {
		tasks = append(tasks, taskInfo{id, info.Config})
	}
	return okay(tasks)
}

// findTask returns the task in a request's path, or refuses with the given wording.
func (w *worker) findTask(r *http.Request, missing string) (taskStatus, error) {
	id, err := strconv.Atoi(r.PathValue("task"))
	if err != nil {
		return taskStatus{}, plainRefusal(http.StatusNotFound)
	}
	name, c, err := w.find(r, notFound)
	if err == nil {
		if tasks := c.status(name).Tasks; 0 <= id && id < len(tasks) {
			return tasks[id], nil
		}
	}
	return taskStatus{}, refusef(http.StatusNotFound, missing, name, id)
}

func (w *worker) taskStatus(r *http.Request) (reply, error) {
	task, err := w.findTask(r, "No status found for task %s-%d")
	if err != nil {
		return reply{}, err
	}
	return okay(task)
}

// restartTask restarts every copy, or if the task has failed, every copy in trouble.
func (w *worker) restartTask(r *http.Request) (reply, error) {
	if _, _, err := w.find(r, unknownToStart); err != nil {
		return reply{}, err
	}
	task, err := w.findTask(r, "Unknown task: %s-%d")
	if err != nil {
		return reply{}, err
	}
	return reply{status: http.StatusNoContent}, w.restartCopies(r, task.State == failed)
}

// topics has an empty list for a connector that does not exist, as Kafka Connect has.
func (w *worker) topics(r *http.Request) (reply, error) {
	name := r.PathValue("name")
	var topics []string
	w.store.read(func(v *view) {
		for k := range v.topics {
			if k.Connector == name && v.tracks(k) {
				topics = append(topics, k.Topic)
			}
		}
	})
	return okay(map[string]map[string][]string{name: {"topics": sorted(topics)}})
}

func (w *worker) resetTopics(r *http.Request) (reply, error) {
	answer := reply{status: http.StatusAccepted}
	if w.store.wish(r.PathValue("name")) == nil {
		return answer, nil
	}
	return answer, w.amend(r, notFound, func(next *wish) { next.Tracking = rand.Text() })
}
