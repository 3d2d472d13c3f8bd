package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

var (
	fileFlag = regexp.MustCompile(`^unknown (flag: --(config|conf|file|config-file)|shorthand flag: '[cf]' .*)$`)
	// otherWords are what people type who know other tools.
	otherWords = map[string][]string{
		"run": {"start", "up", "serve"}, "check": {"validate", "doctor", "init", "setup"}, "connect": {"source", "capture"},
		"snapshot": {"backfill"}, "teardown": {"destroy", "down", "delete"}, "verify": {"diff", "compare"},
	}
)

// addHints answers the usual mistakes on the command line with what was meant.
func addHints(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.SuggestFor = append(cmd.SuggestFor, otherWords[cmd.Name()]...)
	}
	root.SuggestionsMinimumDistance = 2
	root.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	root.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		if strings.ContainsAny(args[0], "./") {
			return fmt.Errorf("a command comes first, as in: walpost check %s", args[0])
		}
		message := fmt.Sprintf("unknown command %q", args[0])
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			message += "\n\nDid you mean this?\n\t" + strings.Join(near, "\n\t") + "\n"
		}
		return errors.New(message)
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if fileFlag.MatchString(err.Error()) && cmd != root {
			return fmt.Errorf("%w; the file is given without a flag, as in: %s FILE", err, cmd.CommandPath())
		}
		return err
	})
	root.AddCommand(&cobra.Command{
		Use: "version", Hidden: true, Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), versionLine()) },
	})
}
