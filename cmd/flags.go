package cmd

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decant/decant/convert"
	"github.com/decant/decant/gguf"
	"github.com/decant/decant/quant"
	"github.com/decant/decant/tensor"
)

// refuseEmptyFlags catches an unset shell variable: with --lora "" the base
// model would be written unmerged.
func refuseEmptyFlags(command *cobra.Command, _ []string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		if flag.Value.Type() == "string" && flag.Value.String() == "" || isList && len(list.GetSlice()) == 0 {
			err = fmt.Errorf("the value of --%s is empty", flag.Name)
		}
	})
	return err
}

func addNameFlags(flags *pflag.FlagSet, s *convert.Selection) {
	flags.StringVar(&s.Key, "key", "", "take the part of a pickle at `PATH`, such as ema.shadow, or . for all of it")
	flags.StringArrayVar(&s.Include, "include", nil, "keep only names that match `PATTERN`, such as 'encoder.*' (repeatable)")
	flags.StringArrayVar(&s.Exclude, "exclude", nil, "leave out names that match `PATTERN` (repeatable)")
	flags.StringVar(&s.StripPrefix, "strip-prefix", "", "remove `TEXT` from the start of names")
	flags.StringArrayVar(&s.Rename, "rename", nil, "replace text in names, given as `OLD=NEW` (repeatable)")
}

func addSelectionFlags(command *cobra.Command, s *convert.Selection) {
	group(command, "Choosing tensors", func(flags *pflag.FlagSet) {
		addNameFlags(flags, s)
		flags.Func("tied", "`keep|drop` the further names of tied weights (default keep)", func(text string) error {
			if s.DropTied = text == "drop"; !s.DropTied && text != "keep" {
				return errors.New("it takes keep or drop")
			}
			return nil
		})
		flags.BoolVar(&s.SkipUnsupported, "skip-unsupported", false, "leave out, with a warning, what cannot be converted")
		flags.StringVar(&s.Config, "config", "", "take the config and tokenizer from `DIR`; for an adapter, its base model")
		flags.StringVar(&s.LoRA, "lora", "", "merge the PEFT adapter in `DIR` into the source")
	})
}

func addJobsFlag(flags *pflag.FlagSet, jobs *int) {
	flags.Func("jobs", "use `N` workers (default: one for each processor)", func(text string) (err error) {
		if *jobs, err = strconv.Atoi(text); err != nil || *jobs < 1 || *jobs > 1024 {
			return errors.New("it takes a number from 1 to 1024")
		}
		return nil
	})
	flags.Lookup("jobs").Shorthand = "j"
}

func setSize(size *int64) func(string) error {
	return func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if err != nil || bytes == 0 || bytes > math.MaxInt64 {
			return errors.New("it takes a size such as 500MB, 4.5GB or 4GiB")
		}
		*size = int64(bytes)
		return nil
	}
}

func setTensorType(dtype *tensor.DType) func(string) error {
	return func(text string) (err error) {
		*dtype, err = quant.ParseType(text)
		return err
	}
}

func setPart(opts *convert.Options) func(string) error {
	return func(text string) error {
		k, n, _ := strings.Cut(text, "/")
		opts.Part, _ = strconv.Atoi(k) // what is no number is 0
		opts.Parts, _ = strconv.Atoi(n)
		if opts.Part < 1 || opts.Part > opts.Parts {
			return errors.New("it takes K/N, with K from 1 to N")
		}
		return nil
	}
}

func addMetadata(metadata *map[string]string) func(string) error {
	return func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("it takes KEY=VALUE")
		}
		if *metadata == nil {
			*metadata = make(map[string]string)
		}
		(*metadata)[key] = value
		return nil
	}
}

// addOverride reads llama-quantize's KEY=TYPE:VALUE.
func addOverride(metadata *gguf.Metadata) func(string) error {
	return func(text string) error {
		key, typed, _ := strings.Cut(text, "=")
		kind, spelled, ok := strings.Cut(typed, ":")
		number, numberErr := strconv.ParseUint(spelled, 10, 32)
		fraction, fractionErr := strconv.ParseFloat(spelled, 32)
		switch ok = ok && key != ""; {
		case ok && kind == "str":
			metadata.Set(key, spelled)
		case ok && kind == "int" && numberErr == nil:
			metadata.Set(key, uint32(number))
		case ok && kind == "float" && fractionErr == nil:
			metadata.Set(key, float32(fraction))
		case ok && kind == "bool" && (spelled == "true" || spelled == "false"):
			metadata.Set(key, spelled == "true")
		default:
			return errors.New("it takes KEY=TYPE:VALUE, where TYPE is int (0 to 4294967295), float, bool or str")
		}
		return nil
	}
}
