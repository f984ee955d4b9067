import { distance } from 'fastest-levenshtein';

/** The candidate that `word` is most likely a slip for, if any is close. Letter case counts only to break a tie. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  let best: string | undefined;
  let least = Math.max(2, Math.floor(word.length / 3)) + 1;
  for (const candidate of candidates) {
    const edits = distance(word.toLowerCase(), candidate.toLowerCase());
    if (edits >= Math.max(word.length, candidate.length)) continue;
    const score = edits + distance(word, candidate) / 1000;
    if (score < least) [best, least] = [candidate, score];
  }
  return best;
}
