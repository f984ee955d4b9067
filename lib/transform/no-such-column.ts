import { nearest } from '../config/nearest.js';

export function noSuchColumn(name: string, candidates: Iterable<string>): string {
  const guess = nearest(name, candidates);
  return `there is no column "${name}". ${guess ? `Did you mean ${guess}?` : 'Correct it or remove it.'}`;
}
