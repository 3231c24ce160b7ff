import { describeModel } from './suite.js';

describeModel('mysql', { first: 301, count: 15 });
