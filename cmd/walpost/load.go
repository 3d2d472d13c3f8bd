package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
)

// load reads FILE with the flags applied, and logs what in it has no effect.
func (a *app) load(path string, need config.Need) (*config.Pipeline, error) {
	options := a.options
	options.Need = need
	pipeline, err := config.Load(path, options)
	if err != nil {
		return nil, err
	}
	pipeline.Log(a.log)
	return pipeline, nil
}

func (a *app) loadSource(path string) (*config.Source, error) {
	pipeline, err := a.load(path, config.OnlySource)
	if err != nil {
		return nil, err
	}
	return pipeline.Source, nil
}

// addSinkFiles adds the flag for sinks that have a file of their own, as a JDBC sink does.
func addSinkFiles(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("sink-file", nil, "also take the sinks in this `file`; may be repeated")
}

// loadWithSinks reads FILE, and adds the sinks of further files. --set is for FILE alone.
func (a *app) loadWithSinks(path string, sinkFiles []string) (*config.Pipeline, error) {
	pipeline, err := a.load(path, config.Anything)
	if err != nil {
		return nil, err
	}
	plain := *a
	plain.options.Set = nil
	for _, file := range sinkFiles {
		other, err := plain.load(file, config.OnlySinks)
		if err != nil {
			return nil, err
		}
		pipeline.Sinks = append(pipeline.Sinks, other.Sinks...)
	}
	return pipeline, nil
}

// sinksNamed returns the sink that --sink names, or all if it names none.
func sinksNamed(sinks []*config.Sink, name string) ([]*config.Sink, error) {
	names := sinkNames(sinks)
	switch i := slices.Index(names, name); {
	case name == "":
		return sinks, nil
	case i < 0:
		return nil, usagef("there is no sink %q; the file has %s", name, strings.Join(names, ", "))
	default:
		return sinks[i : i+1], nil
	}
}

func sinkNames(sinks []*config.Sink) (names []string) {
	for _, sink := range sinks {
		names = append(names, sink.Name)
	}
	return names
}

// qualified puts the tables that have no schema in public.
func qualified(tables []string) []string {
	tables = slices.Clone(tables)
	for i, table := range tables {
		if !strings.Contains(table, ".") {
			tables[i] = "public." + table
		}
	}
	return tables
}
