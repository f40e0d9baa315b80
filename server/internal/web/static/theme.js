// Light or dark: the system's choice until the user makes one.

const storageKey = 'hostd-theme';

export function setUpTheme(button) {
  const system = matchMedia('(prefers-color-scheme: dark)');
  const current = () => localStorage.getItem(storageKey) ?? (system.matches ? 'dark' : 'light');
  const apply = () => {
    document.documentElement.style.colorScheme = current();
    button.ariaPressed = String(current() === 'dark');
  };
  button.addEventListener('click', () => {
    localStorage.setItem(storageKey, current() === 'dark' ? 'light' : 'dark');
    apply();
  });
  system.addEventListener('change', apply);
  apply();
}
