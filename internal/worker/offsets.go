package worker

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/walpost/walpost/internal/admin"
	"github.com/walpost/walpost/internal/config"
)

func (w *worker) offsets(r *http.Request) (reply, error) {
	name, c, err := w.find(r, notFound)
	if err != nil {
		return reply{}, err
	}
	pipeline, err := w.cfg.Load(c.wishes[name].Config)
	if err != nil {
		return reply{}, err
	}
	var list admin.ConnectOffsets
	if log := w.log.With("connector", name); pipeline.Source != nil {
		list, err = admin.SourceOffsets(r.Context(), pipeline.Source, log)
	} else {
		list, err = admin.SinkOffsets(r.Context(), pipeline.Sinks[0], log)
	}
	if err != nil {
		return reply{}, err
	}
	return okay(list)
}

func (w *worker) alterOffsets(r *http.Request) (reply, error) {
	var list admin.ConnectOffsets
	if err := readBody(r, &list, `{"offsets": [{"partition": {…}, "offset": {…}}]}`); err != nil {
		return reply{}, err
	}
	if len(list.Offsets) == 0 {
		return reply{}, refusef(http.StatusBadRequest, "Partitions / offsets need to be provided for an alter offsets request")
	}
	return w.changeOffsets(r, "altered", func(ctx context.Context, p *config.Pipeline) (*admin.Change, error) {
		if p.Source != nil {
			return admin.PlanSourceOffsets(ctx, p.Source, w.log, list)
		}
		return admin.PlanSinkOffsets(ctx, p.Sinks[0], w.log, list)
	})
}

func (w *worker) resetOffsets(r *http.Request) (reply, error) {
	return w.changeOffsets(r, "reset", func(ctx context.Context, p *config.Pipeline) (*admin.Change, error) {
		if p.Source != nil {
			return admin.PlanReset(ctx, p.Source, w.log)
		}
		return admin.PlanSinkReset(ctx, p.Sinks[0], w.log)
	})
}

func (w *worker) changeOffsets(r *http.Request, done string, plan func(context.Context, *config.Pipeline) (*admin.Change, error)) (reply, error) {
	name, wanted, err := w.awaitStopped(r)
	if err != nil {
		return reply{}, err
	}
	pipeline, err := w.cfg.Load(wanted.Config)
	if err != nil {
		return reply{}, err
	}
	change, err := plan(r.Context(), pipeline)
	if err == nil {
		err = change.Apply(r.Context())
	}
	switch {
	case errors.Is(err, admin.ErrBadOffset):
		return reply{}, refusef(http.StatusBadRequest, "%v", err)
	case errors.Is(err, admin.ErrRunning):
		return reply{}, refusef(http.StatusConflict, "%v", err)
	case err != nil:
		return reply{}, err
	}
	w.logChange(r, done+" connector's offsets", name)
	return okay(map[string]string{"message": "The offsets for this connector have been " + done + " successfully"})
}

// awaitStopped returns a connector that is wanted stopped, once no worker has a copy of it.
func (w *worker) awaitStopped(r *http.Request) (string, *wish, error) {
	for {
		name, c, err := w.find(r, notFound)
		switch {
		case err != nil:
			return name, nil, err
		case c.wishes[name].State != stopped:
			return name, nil, refusef(http.StatusBadRequest, "Connectors must be in the STOPPED state before their offsets can be modified. "+
				"Send PUT /connectors/%s/stop first", name)
		case !c.busy(name):
			return name, c.wishes[name], nil
		}
		select {
		case <-time.After(announceEvery):
		case <-r.Context().Done():
			return name, nil, refusef(http.StatusConflict, "Connector %s is still stopping; try again", name)
		}
	}
}
