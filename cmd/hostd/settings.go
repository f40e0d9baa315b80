package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/internal/base/spelling"
	"github.com/hostd-project/hostd/internal/base/version"
)

const envPrefix = "HOSTD_"

// setting is what one key was given, and where.
type setting struct {
	// origin is FILE:LINE or a variable's name. It is empty for a flag.
	origin string
	values []string
}

// sources are where settings come from. Each overrides the next.
type sources struct {
	args, environ []string
	// defaultFile is read, if it exists, when no other is named.
	defaultFile string
}

// load returns the options, or every fault in them. It opens only the config file.
func (src sources) load() (*options, error) {
	o := &options{given: map[string]setting{}}
	flags := o.flagSet()
	if err := o.parse(flags, src.args); err != nil {
		return nil, err
	}
	faults := o.readEnvironment(flags, src.environ)
	_, named := o.given["config"]
	if !named {
		o.configFile = src.defaultFile
	}
	if _, err := os.Lstat(o.configFile); !named && errors.Is(err, fs.ErrNotExist) {
		o.configFile = ""
	}
	if o.configFile != "" {
		inFile, err := readConfig(o.configFile)
		faults = append(faults, err)
		for key, s := range inFile {
			faults = append(faults, o.apply(flags, key, s))
		}
	}
	for _, fault := range o.validate() {
		faults = append(faults, o.locate(fault))
	}
	return o, errors.Join(faults...)
}

const usage = `hostd provisions bare-metal servers. Use it with hostctl.

Usage: hostd [flags]                 run the daemon
       hostd check [flags]           check the settings and this machine, and change nothing
       hostd restore FILE [flags]    restore a backup
       hostd migrate --to STORE ...  move the store to etcd, or back
       hostd reopen [flags]          use a store that has been moved away, as if it were a backup

A flag such as --log-level is also the variable HOSTD_LOG_LEVEL, and the key log-level
in the config file. A flag overrides a variable, which overrides the file.

`

// errDone says that a flag such as --help has done all that there is to do.
var errDone = errors.New("done")

// parse reads the command line, and notes which flags it has.
func (o *options) parse(flags *pflag.FlagSet, args []string) error {
	flags.Usage = func() { fmt.Print(usage, flags.FlagUsages()) }
	err := flags.ParseAll(args, func(f *pflag.Flag, value string) error {
		o.given[f.Name] = setting{values: append(o.given[f.Name].values, value)}
		return flags.Set(f.Name, value)
	})
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return errDone
	case err != nil:
		return err
	case o.showVersion:
		fmt.Println("hostd", version.String())
		return errDone
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return nil
}

// apply sets a key, unless something that overrides s has.
func (o *options) apply(flags *pflag.FlagSet, key string, s setting) error {
	if _, ok := o.given[key]; ok {
		return nil
	}
	o.given[key] = s
	var faults []error
	for _, value := range s.values {
		if err := set(flags.Lookup(key), value); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", s.origin, err))
		}
	}
	return errors.Join(faults...)
}

// set leaves a flag as it was if the value is bad, so that one fault is reported once.
func set(f *pflag.Flag, value string) error {
	err := new(options).flagSet().Lookup(f.Name).Value.Set(value)
	if err == nil {
		return f.Value.Set(value)
	}
	if want, ok := wanted[f.Value.Type()]; ok {
		err = errors.New(want)
	}
	return fmt.Errorf("%s cannot be %.80q: %w", f.Name, value, err)
}

// wanted replaces the errors of strconv, by the flag's type.
var wanted = map[string]string{
	"bool": "want true or false", "int": "want a whole number", "duration": "want a time with its unit, such as 90s or 10m",
}

func variable(key string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

func (o *options) readEnvironment(flags *pflag.FlagSet, environ []string) (faults []error) {
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, envPrefix)
		if !ours || value == "" {
			continue
		}
		switch key := spelling.Nearest(rest, append(keys(flags), "config")); {
		case key == "":
		case variable(key) != name:
			// Not an error: scripts and plugins have variables with this prefix too.
			o.warnings = append(o.warnings, fmt.Sprintf("%s is not a setting; did you mean %s?", name, variable(key)))
		case repeatable(flags.Lookup(key)):
			faults = append(faults, o.apply(flags, key, setting{name, strings.Fields(value)}))
		default:
			faults = append(faults, o.apply(flags, key, setting{name, []string{value}}))
		}
	}
	return faults
}

// keys are the flags that the config file can set.
func keys(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "config" && f.Name != "version" {
			names = append(names, f.Name)
		}
	})
	return names
}

// repeatable goes by what the help promises, as a flag made from a function has no type to ask.
func repeatable(f *pflag.Flag) bool {
	_, isSlice := f.Value.(pflag.SliceValue)
	return isSlice || strings.Contains(f.Usage, "repeatable")
}

var flagName = regexp.MustCompile(`--([a-z][a-z0-9-]*)`)

// locate puts before an error where the first flag that it names was set.
func (o *options) locate(err error) error {
	for _, match := range flagName.FindAllStringSubmatch(err.Error(), -1) {
		if origin := o.given[match[1]].origin; origin != "" {
			return fmt.Errorf("%s: %w", origin, err)
		}
	}
	return err
}

// changedIn lists the keys that differ in other.
func (o *options) changedIn(other *options) []string {
	return slices.DeleteFunc(keys(new(options).flagSet()), func(key string) bool {
		return slices.Equal(o.given[key].values, other.given[key].values)
	})
}
