package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/walpost/walpost/internal/config"
	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/preflight"
)

// accept returns a posted configuration as it is to be stored, or refuses it with all its mistakes.
// Old is nil for a new connector, which is then to have the state initial.
func (w *worker) accept(ctx context.Context, name string, posted map[string]string, old *wish, initial state) (map[string]string, error) {
	if given, ok := posted["name"]; ok && strings.TrimSpace(given) != name {
		return nil, refusef(http.StatusBadRequest, "Connector name configuration (%s) doesn't match connector name in the URL (%s)", given, name)
	}
	posted["name"] = name
	if len(posted) > maxProperties { // Patches add up, and what is stored must fit in a request again.
		return nil, errTooMany
	}
	if _, err := pluginOf(posted); err != nil {
		return nil, err
	}
	if old != nil {
		initial = old.State
	}
	whole, mistakes := w.check(ctx, posted, old, initial == running)
	if len(compactJSON(whole)) > maxBody {
		return nil, errTooLarge
	}
	if mistakes == nil {
		return whole, nil
	}
	var message strings.Builder
	fmt.Fprintf(&message, "Connector configuration is invalid and contains the following %d error(s):\n", len(mistakes))
	for _, mistake := range mistakes {
		fmt.Fprintln(&message, mistake)
	}
	message.WriteString("You can also find the above list of errors at the endpoint `/connector-plugins/{connectorType}/config/validate`")
	return nil, refusef(http.StatusBadRequest, "%s", &message)
}

func pluginOf(posted map[string]string) (config.Plugin, error) {
	class := posted["connector.class"]
	plugin := config.FindPlugin(config.ConnectorPlugins(), class)
	switch {
	case class == "":
		return plugin, refusef(http.StatusBadRequest, "Connector config contains no connector type")
	case plugin.Class == "":
		var classes []string
		for _, plugin := range config.ConnectorPlugins() {
			classes = append(classes, plugin.Class)
		}
		return plugin, refusef(http.StatusBadRequest, "Failed to find any class that implements Connector and which name matches %s, "+
			"available connectors are: %s", class, strings.Join(classes, ", "))
	}
	return plugin, nil
}

// check returns a posted configuration with the secrets that it keeps of old, which may be nil, and its mistakes.
// Servers are asked only once it has no others.
func (w *worker) check(ctx context.Context, posted map[string]string, old *wish, toRun bool) (map[string]string, []config.Remark) {
	var stored map[string]string
	if old != nil {
		stored = old.Config
	}
	whole, err := config.Unmask(posted, stored)
	if err != nil {
		return nil, mistakesIn(err)
	}
	pipeline, err := w.cfg.Load(whole)
	if mistakes := append(nameMistakes(posted["name"]), mistakesIn(err)...); mistakes != nil {
		return nil, mistakes
	}
	return whole, w.preflight(ctx, pipeline, toRun)
}

// preflight returns what would keep a connector from starting. One that is not to run yet need only reach its servers.
func (w *worker) preflight(ctx context.Context, pipeline *config.Pipeline, toRun bool) []config.Remark {
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case w.checking <- struct{}{}:
		defer func() { <-w.checking }()
	case <-ctx.Done():
		return []config.Remark{{Message: "the worker is busy checking other configurations; try again"}}
	}
	var mistakes []config.Remark
	for _, f := range preflight.Check(ctx, pipeline, w.log).Findings {
		// A position is mended through the offsets of a connector, which must exist for that.
		matters := f.Check == finding.Connection || (toRun && f.Check != finding.Position)
		if f.Severity == finding.Error && !f.Tolerated && matters {
			mistakes = append(mistakes, config.Remark{Key: f.Property, Message: f.String()})
		}
	}
	return mistakes
}

func mistakesIn(err error) []config.Remark {
	if all, ok := errors.AsType[*config.Error](err); ok {
		return all.Mistakes
	} else if err != nil {
		return []config.Remark{{Message: err.Error()}}
	}
	return nil
}

func nameMistakes(name string) []config.Remark {
	if len(name) > maxName || name == "." || name == ".." || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return []config.Remark{{Key: "name", Message: fmt.Sprintf(
			"may have up to %d bytes, no control characters and no spaces at its ends, and cannot be . or ..", maxName)}}
	}
	return nil
}
