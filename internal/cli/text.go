package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hostd-project/hostd/api"
)

// unsafeRune reports whether r can drive a terminal, break a line or reorder text.
func unsafeRune(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable returns text as one line that a terminal shows and does not obey.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text { // a byte that is not UTF-8 comes out as U+FFFD
		switch {
		case r == '\t':
			b.WriteByte(' ')
		case unsafeRune(r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(s string) bool { return s == "" }), separator)
}

// when returns text if the condition holds.
func when(condition bool, text string) string {
	if !condition {
		return ""
	}
	return text
}

// prefixed returns prefix and text, or nothing if there is no text.
func prefixed(prefix, text string) string { return when(text != "", prefix+text) }

func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-3]) + "..."
	}
	return text
}

func pairs(m map[string]string) []string {
	return mapped(slices.Sorted(maps.Keys(m)), func(key string) string { return key + "=" + shorten(m[key], api.MaxLabelLength) })
}

func byteSize(n int64) string {
	value, unit := float64(n), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, next
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}

func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

func age(t time.Time) string { return when(!t.IsZero(), span(time.Since(t))) }

func clock(t time.Time) string { return when(!t.IsZero(), t.Local().Format(time.DateTime)) }

func errorText(e *api.Error) string {
	if e == nil {
		return ""
	}
	return fmt.Sprintf("%s (%s)", e.Message, e.Code)
}

func progressText(p *api.Progress) string {
	switch {
	case p == nil:
		return ""
	case p.Seconds:
		return fmt.Sprintf("%d%% of %v", percent(*p), time.Duration(p.Total)*time.Second)
	case p.Total <= 0:
		return byteSize(p.Done)
	default:
		return fmt.Sprintf("%d%% of %s", percent(*p), byteSize(p.Total))
	}
}

func percent(p api.Progress) int {
	return int(min(max(100*float64(p.Done)/float64(max(p.Total, 1)), 0), 100))
}

func cleanupText(s api.CleanupStep) string { return join(": ", s.Reason, errorText(s.Error)) }
