package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/walpost/walpost/internal/config"
)

// addCompletions tells the shell what cobra cannot work out from the commands and flags alone.
func addCompletions(root *cobra.Command, app *app) {
	complete := func(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
		_ = cmd.RegisterFlagCompletionFunc(flag, with) // It fails for a command that lacks the flag, or completes it itself.
	}
	complete(root, "log-level", cobra.FixedCompletions([]string{"debug", "info", "warn", "error"}, cobra.ShellCompDirectiveNoFileComp))
	complete(root, "log-format", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	complete(root, "set", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		if strings.Contains(typed, "=") {
			return config.Complete(typed), cobra.ShellCompDirectiveNoFileComp
		}
		return config.Complete(typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	})
	for _, cmd := range root.Commands() {
		complete(cmd, "sink", app.completeSinks)
		if cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = completeOneFile
		}
	}
}

func completeOneFile(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeSinks(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "/dev/") {
		options := a.options
		options.Need = config.OnlySinks
		if pipeline, err := config.Load(args[0], options); err == nil {
			names = sinkNames(pipeline.Sinks)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
