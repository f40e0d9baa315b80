// Manpages writes hostctl's man pages to a folder. It is a program of its own so
// that hostctl does not carry a Markdown parser.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/internal/cli"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: manpages FOLDER")
	}
	root := cli.Commands()
	prepare(root)
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "hostd"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// literal keeps help text from being read as Markdown.
var literal = strings.NewReplacer("`", "", `\`, `\\`, "<", `\<`, "*", `\*`, "_", `\_`)

func prepare(cmd *cobra.Command) {
	cmd.DisableAutoGenTag = true
	cmd.Long = literal.Replace(cmd.Long)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { f.Usage = literal.Replace(f.Usage) })
	for _, sub := range cmd.Commands() {
		prepare(sub)
	}
}
