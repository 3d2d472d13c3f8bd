package convert

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/walpost/walpost/internal/config"
)

func TestDecimalsAreTheShortestTwosComplement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Next to a power of two is where a byte is gained or lost.
		want := new(big.Int).Lsh(big.NewInt(rapid.Int64Range(-300, 300).Draw(t, "factor")), rapid.UintRange(0, 400).Draw(t, "shift"))
		want.Add(want, big.NewInt(rapid.Int64().Draw(t, "addend")))
		scale := rapid.IntRange(0, 40).Draw(t, "scale")
		text := new(big.Rat).SetFrac(want, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)

		d, err := fixedDecimal(scale).Convert(new(Scratch), []byte(text))
		got, magnitude := new(big.Int).SetBytes(d.Bytes), want
		if want.Sign() < 0 {
			got.Sub(got, new(big.Int).Lsh(big.NewInt(1), uint(8*len(d.Bytes))))
			magnitude = new(big.Int).Not(want)
		}
		if err != nil || got.Cmp(want) != 0 || len(d.Bytes) != magnitude.BitLen()/8+1 {
			t.Fatalf("%s gives %x (%v)", text, d.Bytes, err)
		}
	})
}

func TestTimestampsCountFromTheEpoch(t *testing.T) {
	c := timestamp(6, config.TimeAdaptive)
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Int64Range(-210863520000000000, 1<<63-2).Draw(t, "microseconds")
		at := time.UnixMicro(want).UTC()
		text := fmt.Sprintf("%04d%s", at.Year(), at.Format("-01-02 15:04:05.999999"))
		if at.Year() < 1 {
			text = fmt.Sprintf("%04d%s BC", 1-at.Year(), at.Format("-01-02 15:04:05.999999"))
		}
		if d, err := c.Convert(nil, []byte(text)); err != nil || d.Int != want {
			t.Fatalf("%s gives %d (%v), want %d", text, d.Int, err, want)
		}
	})
}

func TestArraysOfAnyStringsSurviveQuoting(t *testing.T) {
	c := For(typeNamed("text[]", -1), Options{Values: values()})
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune(`{}[]=,"\ NULé😀`)))).Draw(t, "elements")
		var quoted, got []string
		for _, element := range want {
			quoted = append(quoted, `"`+escape(element)+`"`)
		}
		text, err := asJSON(c, "{"+strings.Join(quoted, ",")+"}")
		if err != nil || json.Unmarshal([]byte(text), &got) != nil || !slices.Equal(got, want) {
			t.Fatalf("%q gives %s (%v)", want, text, err)
		}
	})
}
