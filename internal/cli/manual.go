package cli

import "github.com/spf13/cobra"

// Commands returns hostctl's commands, to make its manual from.
func Commands() *cobra.Command { return new(app).rootCommand() }
