# SPDX-License-Identifier: GPL-2.0
# jq -s -f summarise.jq: from the output of `run` to medians, and to ratios against the targets.

def spread: sort | {median: ((.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2), min: .[0], max: .[-1]};

. as $samples
| def values($side; $metric): [$samples[] | select(.side == $side and .metric == $metric).value];
  def best($sides; $metric): [$sides[] | values(.; $metric) | select(length > 0)] | min_by(spread.median) // [];

  # A ratio is taken within each round. A row whose sides did not run is left out.
  def row($work; $against; $ours; $theirs; $goal):
    select($ours != [] and $theirs != [])
    | ([$ours, $theirs] | transpose | map(.[0] / .[1]) | spread) as $ratio
    | {work: $work, against: $against, ours: ($ours | spread), theirs: ($theirs | spread), $ratio, at_most: $goal,
       met: (if $goal then $ratio.median <= $goal else null end)};
  def hits($entries; $peer; $name; $goal):
    row("Cache hit and release, \($entries) entries"; $name;
        values("ummunotify \($entries)"; "hit"); values("\($peer) \($entries)"; "hit"); $goal);
  def tenfold($work; $metric):
    row("\($work), 20000"; "2000"; values("patterns 20000"; $metric); values("patterns 2000"; $metric); 1.5);
  def job($stack; $metric; $work):
    row("\($stack), \($work)"; "its default"; values("\($stack) run"; $metric); values($stack; $metric); null);

  {
    rows: [
      row("Unrelated munmap, 1000000 watches"; "no notifier";
          values("watches 1000000"; "unrelated"); values("none"; "unrelated"); 1.15),
      row("The same, in another gap each time"; "no notifier";
          values("watches 1000000"; "scattered"); values("none"; "scattered"); null),
      row("Watched munmap, until the cache knows"; "userfaultfd";
          values("watches 1000"; "watched"); values("userfaultfd"; "watched"); 1 / 4),
      row("Watch and unwatch"; "userfaultfd"; values("watches 1000"; "watch"); values("userfaultfd"; "watch"); 1 / 3),
      row("Two empty ioctls"; "userfaultfd"; values("watches 1000"; "floor"); values("userfaultfd"; "watch"); null),
      row("Watch and unwatch, in batches of 64"; "one at a time";
          values("watches 1000"; "batch"); values("watches 1000"; "watch"); 1 / 2),
      row("Consuming an event from the ring"; "a 32-byte read()";
          values("watches 1000"; "ring"); values("watches 1000"; "read"); 1 / 10),
      hits(1, 1000, 100000; "libfabric"; "libfabric"; 1 / 2),
      hits(1, 1000, 100000; "ucx"; "UCX"; 1),
      row("Hits from two threads"; "one thread";
          values("ummunotify"; "two-threads"); values("ummunotify"; "one-thread"); 1 / 1.7),
      row("Unshared work from two threads"; "one thread";
          values("ummunotify"; "control-two"); values("ummunotify"; "control-one"); null),
      row("Allocate, register, send, free"; "the best peer";
          values("ummunotify"; "loop"); best(["libfabric memhooks", "libfabric userfaultfd", "ucx"]; "loop"); 1),
      row("Sending a reused 1 MiB buffer"; "no cache"; values("ummunotify"; "resend"); values("uncached"; "resend"); null),
      (values("watches 1000000"; "bytes") | row("Kernel bytes a watch"; "the limit"; .; map(160); 1)),
      tenfold("A 64 KiB chunk that shares pages"; "chunk"),
      tenfold("Bytes registered for that chunk"; "chunk-bytes"),
      tenfold("Replacing entries, for each"; "replace"),
      tenfold("Dearest miss, all entries recent"; "cached"),
      tenfold("Dearest miss, all entries in use"; "in-use"),
      tenfold("Dearest miss, all entries dead"; "dead"),
      tenfold("Bytes of memory a scattered entry"; "memory"),
      tenfold("Bytes left of each after a flush"; "left"),
      (("openmpi-ofi", "openmpi-ucx", "openmpi-uct", "mpich-ucx") as $stack
       | job($stack; "small"; "8 bytes"), job($stack; "large"; "256 KiB"), job($stack; "loop"; "allocate, send, free"))
    ],
    figures: ($samples | group_by([.side, .metric]) | map({side: .[0].side, metric: .[0].metric} + (map(.value) | spread))),
    $samples
  }
